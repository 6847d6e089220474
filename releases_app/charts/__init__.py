"""Where charts come from: repositories, OCI registries and uploads."""

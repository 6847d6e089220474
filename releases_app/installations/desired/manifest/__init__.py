"""From a ClickHouseInstallation and its templates to shards and hosts."""

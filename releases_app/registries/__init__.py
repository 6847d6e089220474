"""Image registries, and the pull secrets that pods need for them."""

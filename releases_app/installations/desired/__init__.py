"""What a manifest asks for: its hosts, their configuration files and their Kubernetes objects."""

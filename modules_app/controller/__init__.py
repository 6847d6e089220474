"""Notices changes of the ConfigMap, the folders and the releases, and starts operations."""

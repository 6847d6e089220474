"""Helm itself: its commands, its release records, charts and manifests."""

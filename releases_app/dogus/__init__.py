"""Cloudogu dogus: installed, upgraded and deleted from their descriptors."""

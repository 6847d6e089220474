"""Backups, restores and key rotation."""

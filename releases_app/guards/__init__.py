"""Guarded upgrades: premises, upgrade scripts and the health gate, for releases, modules and dogus."""

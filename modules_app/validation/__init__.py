"""Checking a module tree with no cluster and no database."""

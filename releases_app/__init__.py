"""Helm releases, dogus and ClickHouse installations, and what they share with modules."""

"""Releases across clusters: their table, the comparison of two, and a stack file of what runs."""

"""Keeps the mirror of releases and of their workloads' health."""

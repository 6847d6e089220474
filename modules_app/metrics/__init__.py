"""Prometheus series under the names that addon-operator and shell-operator use, and those that hooks write."""

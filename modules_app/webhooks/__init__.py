"""The validating, mutating and conversion webhooks of plain shell-operator hooks."""

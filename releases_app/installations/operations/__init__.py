"""Rolling out, repairing and deleting an installation."""

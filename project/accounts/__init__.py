"""People, tokens, roles and the audit log."""

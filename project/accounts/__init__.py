"""Who is asking and what they may reach: people, tokens, roles, scopes and the audit log."""

"""What admins manage: people, API tokens and clusters."""

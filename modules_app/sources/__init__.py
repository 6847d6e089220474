"""Where module trees come from, and which version of each is installed."""

"""Reading a module tree from disk."""

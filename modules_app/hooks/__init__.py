"""The contract with a hook: its configuration, its files and its process."""

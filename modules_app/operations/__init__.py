"""The operations that bring modules to their desired state."""

"""What the cluster holds of an installation."""

"""The ConfigMap that holds the modules' settings, and who changed it."""

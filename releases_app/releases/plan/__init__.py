"""What a change of a release would do. A preview and a run both ask here."""

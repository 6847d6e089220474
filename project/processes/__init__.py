"""Finding and running other programs."""

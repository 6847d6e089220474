"""Django's SQLite backend, for processes whose threads connect briefly and often."""

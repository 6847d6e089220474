"""What the roles share: the database, its lock, its keys and a way to wake each other."""

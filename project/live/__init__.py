"""What keeps pages current: the change feed and standing notices."""

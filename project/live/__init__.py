"""What keeps pages current: the change feed, its WebSocket and standing notices."""

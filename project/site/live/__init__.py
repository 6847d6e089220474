"""The WebSocket that carries the change feed to browsers."""

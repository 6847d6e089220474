"""Plain helpers that import neither Django nor a client."""

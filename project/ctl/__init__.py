"""`quarterdeck ctl`, a client of the API. It starts no Django and keeps nothing on disk."""

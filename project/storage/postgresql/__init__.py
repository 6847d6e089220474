"""Django's PostgreSQL backend, fit for a pooler in session mode and for a server with a thread for each request."""

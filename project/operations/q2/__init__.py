"""The pools and their broker. The only package that imports django-q2."""

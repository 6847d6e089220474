"""Watches Dogu resources, starts what they call for, and keeps the mirror and their status."""

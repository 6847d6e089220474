"""Watches installations, starts their operations and keeps their mirror."""

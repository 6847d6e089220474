"""A release as it is in the cluster: its objects, their health, events and logs, and drift."""

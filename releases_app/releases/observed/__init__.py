"""What the cluster holds of a release: its records, its live objects, its owners and its neighbours."""

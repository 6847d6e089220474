"""`kubernetes` and `schedule` bindings: watches, snapshots, timers and the queues that they feed."""

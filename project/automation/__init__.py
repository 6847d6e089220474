"""What scripts and other systems rely on: idempotency keys, waiting for operations, and notifications."""

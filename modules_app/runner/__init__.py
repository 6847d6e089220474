"""Running one hook: loading it, its inputs, applying what it writes, and the record of it."""

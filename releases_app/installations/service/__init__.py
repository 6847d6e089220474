"""What pages and API routes call."""

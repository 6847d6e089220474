"""Sharded installations: their manifests, their rollout, and the ClickHouse driver beneath it."""

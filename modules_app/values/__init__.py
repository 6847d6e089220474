"""Layers, patches and the ConfigMap's content, as plain functions."""

"""The Kubernetes objects of an installation."""

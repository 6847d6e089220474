"""The local Kubernetes cluster behind the demo and the tests."""

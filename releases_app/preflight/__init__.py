"""Whether a cluster's releases and modules would work on another version of Kubernetes. It only reads."""

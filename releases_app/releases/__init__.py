"""The mirror of all Helm releases, and the operations that change them."""

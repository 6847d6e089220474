"""What the cluster holds of dogus: a file for each kind of object, with its reads and its writes."""

"""One file for each kind of operation on a release, and the steps that they share."""

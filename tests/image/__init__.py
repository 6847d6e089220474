"""`make image`: the Dockerfile built for real, and the chart run on the result. Not part of `make test`."""

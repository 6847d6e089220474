"""The graph of what releases and dogus need of each other, for its page."""

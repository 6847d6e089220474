"""The clusters that Quarterdeck works on, and how to reach them."""

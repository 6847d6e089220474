"""From what is desired and what is observed to what has to be done to each host."""

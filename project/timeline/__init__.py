"""Every change to what Quarterdeck looks after, whoever made it, and the way back from each."""

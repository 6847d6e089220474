"""What a converge, a run or a removal would do."""

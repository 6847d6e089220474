"""Change control: freezes, and a second person's approval."""

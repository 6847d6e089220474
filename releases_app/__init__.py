"""What is rolled out."""

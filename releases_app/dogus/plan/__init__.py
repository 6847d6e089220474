"""What a change of a dogu would do."""

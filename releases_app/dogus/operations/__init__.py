"""The kinds of operation on a dogu, and the steps that they share."""

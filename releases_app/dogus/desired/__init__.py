"""What a Dogu resource and its descriptor ask for, and the objects that follow. No Django, and no client."""

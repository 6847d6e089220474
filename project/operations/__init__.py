"""The engine: operations, their steps and lanes, and the workers that run them."""

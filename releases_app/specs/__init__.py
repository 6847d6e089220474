"""The history of the specs of installations and dogus, on the timeline."""

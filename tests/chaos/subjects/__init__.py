"""What is changed while faults strike.

An action changes what is desired. It either edits the cluster or the files itself, or returns a function that asks
Quarterdeck's API, which can be called again after a wipe. `check` asserts that all is as desired.
"""

"""Puts the apps together: routes, shared pages and `serve`. No other part of `project` knows them."""

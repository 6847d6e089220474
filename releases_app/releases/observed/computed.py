"""Supplied values over a chart's defaults, as `helm get values --all` prints them."""

from project.common.trees import Tree


def values(supplied: Tree, defaults: Tree, helm_major: int) -> Tree:
    """A supplied null removes a default, and stays where there is none. Helm 4 also drops the defaults' own nulls."""
    if helm_major >= 4:
        # At the top, it does so only after they have met the supplied nulls.
        defaults = dict.fromkeys(defaults.keys() & supplied.keys()) | _without_nulls(defaults)
    return _over(supplied, defaults)


def _over(supplied: Tree, defaults: Tree) -> Tree:
    merged = dict(defaults)
    for key, value in supplied.items():
        if value is None and key in defaults:
            del merged[key]
        elif isinstance(value, dict) and isinstance(defaults.get(key), dict):
            merged[key] = _over(value, defaults[key])
        else:
            merged[key] = value
    return merged


def _without_nulls(tree: Tree) -> Tree:
    kept = ((key, value) for key, value in tree.items() if value is not None)
    return {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in kept}

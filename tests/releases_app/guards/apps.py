from releases_app.guards.premises import App, Need


def app(name, version="1.0.0", *needs, **fields):
    """A need reads `db >=2`, or `db? >=2` if it is optional."""
    split = (need.partition(" ") for need in needs)
    parsed = tuple(Need(other.rstrip("?"), constraint, other.endswith("?")) for other, _, constraint in split)
    return App(name, **{"application": name, "source": "official", "version": version, "needs": parsed, **fields})


def by_name(*apps):
    return {each.name: each for each in apps}

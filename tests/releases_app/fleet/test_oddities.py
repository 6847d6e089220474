import pytest

from releases_app.fleet import oddities
from releases_app.fleet.oddities import State

OLD, NEW = State("web", "1.9.0"), State("web", "1.10.0")


@pytest.mark.parametrize(
    ("states", "odd"),
    [
        ([OLD, OLD, NEW], [2]),
        ([OLD, NEW], [0]),
        ([NEW, State("web", "v1.10.0")], []),
        ([OLD, OLD, State("other", "1.9.0")], [2]),
        ([State("web", "latest"), OLD], [0]),
        ([OLD, NEW._replace(status="uninstalled"), NEW._replace(status="uninstalled")], []),
        ([OLD, State("", "", "damaged"), State("", "", "damaged")], [1, 2]),
        ([OLD._replace(status=each) for each in ("pending-upgrade", "failed", "held", "stuck")], [1, 2, 3]),
        ([OLD._replace(health=each) for each in ("healthy", "progressing", "degraded", "unhealthy")], [2, 3]),
        ([OLD._replace(sync=each) for each in ("in sync", "pending", "unknown", "out of sync", "orphan")], [3, 4]),
    ],
)
def test_which_cells_of_a_row_are_odd(states, odd):
    usual = oddities.usual(states)
    assert [index for index, state in enumerate(states) if oddities.of(state, *usual)] == odd

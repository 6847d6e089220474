from datetime import UTC, datetime, timedelta

import pytest

from releases_app.stacks.desired import soaking
from releases_app.stacks.desired.soaking import Look, Pod

READY = {"a": Pod("Pod a", 2, "noon")}
WELL, AWAY, DOWN = Look(READY), Look(unread=["Away."]), Look({}, down=["None ready."])
SCALING = Look({**READY, "b": Pod("Pod b", 0, "")}, unsteady=["1 of 2."])
REPLACING = Look({"b": Pod("Pod b", 0, "")}, unsteady=["1 of 2."])


def left_after(looks):
    """Of a soak of 60 s with 100 s of patience, from looks at these seconds."""
    soak = soaking.Soak()
    for second, look in looks.items():
        soak = soaking.after(soak, look, now := datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=second), 100)
    return soaking.remaining(soak, 60, now)


@pytest.mark.parametrize(
    ("looks", "left"),
    [
        ({0: WELL, 60: WELL}, 0),
        ({0: DOWN, 20: WELL, 60: WELL}, 20),
        ({0: WELL, 30: SCALING, 60: WELL}, 0),
        ({0: WELL, 70: SCALING}, 1),
        ({0: WELL, 30: REPLACING, 40: Look({"b": Pod("Pod b", 0, "one")})}, 60),
        ({0: WELL, 70: AWAY}, 60),
        ({0: WELL, 30: AWAY, 70: WELL}, 60),
        ({0: WELL, 500: WELL}, 60),
    ],
)
def test_only_time_that_was_seen_healthy_counts(looks, left):
    assert left_after(looks) == left


@pytest.mark.parametrize(
    ("looks", "said"),
    [
        ({0: WELL, 5: Look({"a": Pod("Pod a", 3, "noon")})}, "After 5 s of the soak: Pod a restarted"),
        ({0: WELL, 5: Look({"a": Pod("Pod a", 2, "one")})}, "Pod a stopped being ready"),
        ({0: WELL, 5: Look({**READY, "b": Pod("Pod b", 1, "one")})}, "Pod b restarted"),
        ({0: WELL, 5: DOWN}, "None ready"),
        ({0: WELL, 5: AWAY, 10: Look({"a": Pod("Pod a", 3, "one")})}, "Pod a restarted"),
        ({0: WELL, 5: AWAY, 10: DOWN}, "None ready"),
        ({0: DOWN, 101: DOWN}, "Not seen healthy for 100 s"),
        ({0: WELL, 5: AWAY, 106: AWAY}, "Away"),
    ],
)
def test_what_fails_a_soak(looks, said):
    with pytest.raises(soaking.SoakFailed, match=said):
        left_after(looks)


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        (600, "Healthy since 12:00:00 UTC. That has to last until 12:10:00 UTC."),
        (86400, "Healthy since 2026-01-01 12:00:00 UTC. That has to last until 2026-01-02 12:00:00 UTC."),
    ],
)
def test_it_says_when_it_ends(seconds, said):
    assert soaking.outlook(soaking.Soak(since=datetime(2026, 1, 1, 12, tzinfo=UTC)), seconds) == said

import pytest

from releases_app.hosts.rollout import waves


@pytest.mark.parametrize(
    ("shards", "threads", "percent", "width"),
    [(5, 5, 50, 3), (3, 5, 50, 2), (100, 5, 50, 5), (1, 5, 50, 1), (4, 5, 0, 1), (4, 0, 100, 1), (4, 9, 100, 4)],
)
def test_halves_round_up_within_the_threads(shards, threads, percent, width):
    assert waves.width(shards, threads, percent) == width


def test_the_first_shard_with_work_goes_alone_and_a_free_place_is_taken_at_once():
    stages = waves.canary_first([[], ["a1", "a2"], ["b1", "b2"], ["c1"], ["d1"]], at_once=2)
    assert waves.numbered(stages) == {"a1": 1, "a2": 2, "b1": 3, "c1": 3, "b2": 4, "d1": 4}


def test_the_most_urgent_host_of_a_shard_goes_first():
    assert waves.turn(waves.canary_first([["a", "b", "c"]], 1), done=["a"], urgency={"b": 1, "c": 0}.get) == ["c"]

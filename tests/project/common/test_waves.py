import pytest

from project.common import waves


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


@pytest.mark.parametrize(
    ("ranks", "done", "ahead"),
    [
        ({}, "", []),
        ({"a": 1, "b": 1, "c": 5, "d": 9}, "", ["ab", "c", "d"]),
        ({"a": 1, "b": 1, "c": 5, "d": 9}, "ac", ["b", "d"]),
        ({"d": 9, "b": 1, "a": 1}, "", ["d", "ba"]),
    ],
)
def test_one_rank_goes_at_a_time_in_the_order_given(ranks, done, ahead):
    assert ["".join(wave) for wave in waves.ahead(waves.by_rank(ranks), done)] == ahead


@pytest.mark.parametrize(
    ("needs", "done", "turn"),
    [
        ({}, "", "ab"),
        ({}, "a", "bc"),
        ({}, "ab", "c"),  # the next stage waits for the last of this one
        ({}, "abc", "d"),
        ({}, "abcd", ""),
        ({"a": "c"}, "", "bc"),
        ({"a": "bc"}, "c", "b"),
        ({"a": "bc"}, "bc", "a"),
        ({"a": "b", "b": "a"}, "c", ""),  # a circle lets no later stage begin
    ],
)
def test_a_turn_keeps_to_the_stage_its_width_and_the_needs(needs, done, turn):
    stages = [waves.Stage(width=2, queues=[["a"], ["b"], ["c"]]), *waves.all_at_once("d")]
    assert "".join(waves.turn(stages, set(done), needs=needs)) == turn

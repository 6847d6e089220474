from releases_app.fleet import export


def test_only_needs_that_close_a_cycle_are_taken_out():
    needs = {"a": {"b"}, "b": {"c", "d"}, "c": {"a"}, "d": {"d"}}
    removed = export.uncycle(needs)
    assert len(removed) == 2 and ("d", "d") in removed
    assert "d" in needs["b"] and sum(map(len, needs.values())) == 3

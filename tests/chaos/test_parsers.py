import pytest

from project.common.errors import Invalid
from tests.chaos import fuzzing
from tests.chaos.parsers import PARSERS, Parser


@pytest.mark.parametrize("name", PARSERS)
def test_a_spoilt_input_is_accepted_or_clearly_refused(name):
    tally = fuzzing.fuzz(PARSERS[name], seed=1, inputs=60 if name == "installation" else 200)

    assert tally.findings == {}
    assert tally.accepted and tally.refused


def test_a_bad_tag_costs_a_chart_index_no_crash():
    with pytest.raises(Invalid, match="a tag has %-escapes"):
        PARSERS["chart-index"].read(b"entries: {shop: [{urls: [!%ed%a0%80 a]}]}")


def spin(given):
    while True:
        pass


def mumble(given):
    raise Invalid("Bad.")


@pytest.mark.parametrize(("read", "found"), [(int, "ValueError"), (spin, "Hang"), (mumble, "AssertionError")])
def test_a_crash_a_hang_and_an_unclear_refusal_are_found(monkeypatch, read, found):
    monkeypatch.setattr(fuzzing, "HANG_SECONDS", 0.05)

    (place,) = fuzzing.fuzz(Parser(lambda random: "text", read), seed=1, inputs=1).findings

    assert place.startswith(found)

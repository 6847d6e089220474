import pytest

from project.common import environment
from project.common.errors import Invalid


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), (" 5M ", 300), ("1h30m", 5400), ("1.5s", 1.5), ("", 7)])
def test_durations_are_read_as_go_writes_them(monkeypatch, text, seconds):
    monkeypatch.setenv("WAIT", text)

    assert environment.seconds("WAIT", "7s") == seconds


@pytest.mark.parametrize("text", ["0", "0s", "-5s", "5 m", "5d", "m", "1h30", pytest.param("9" * 400, id="infinite")])
def test_a_bad_duration_names_its_variable(monkeypatch, text):
    monkeypatch.setenv("WAIT", text)

    with pytest.raises(Invalid, match=r"^WAIT must be a duration"):
        environment.seconds("WAIT", "7s")


def test_bad_flags_and_numbers_name_their_variable(monkeypatch):
    monkeypatch.setenv("SETTING", "2")

    with pytest.raises(Invalid, match=r"^SETTING must be true or false"):
        environment.flag("SETTING")
    with pytest.raises(Invalid, match=r"^SETTING must be a whole number of at least 3"):
        environment.integer("SETTING", default=5, minimum=3)


def test_a_long_run_of_digits_is_no_duration_and_is_not_searched():
    assert environment.parse_duration("0" * 100 + "1s") is None
    assert environment.parse_duration("9" * 1_000_000) is None

import pytest

from project.common.headlines import MAX_LENGTH, headline


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("The database cannot be reached.", "The database cannot be reached."),
        ("010-a/hooks/b exited with code 1: my password\nmore", "010-a/hooks/b exited with code 1 …"),
        ("010-a/hooks/b exited with code 1.", "010-a/hooks/b exited with code 1."),
        ("Helm failed: execution error at (a/b.yaml:1:2): value", "Helm failed: execution error at (a/b.yaml:1:2) …"),
        ('Service "web" is invalid: port: Invalid value: 99', 'Service "web" is invalid: port: Invalid value …'),
        ("Helm's answer: cannot parse \"value\" or 'value'", 'Helm\'s answer: cannot parse "…" or "…"'),
        ("x" * 1000, "x" * MAX_LENGTH + " …"),
    ],
)
def test_a_headline_has_the_cause_and_no_foreign_text(error, expected):
    assert headline(error) == expected

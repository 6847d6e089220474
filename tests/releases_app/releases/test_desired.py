import pytest

from project.common.errors import Invalid
from releases_app.releases.desired import Asked


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({}, {}),
        ({"timeout": 90}, {"timeout": 90}),
        ({"timeout": " 5M "}, {"timeout": 300}),
        ({"crds": " Skip"}, {"crds": "skip"}),
        ({"description": " a\n b ", "wait": False}, {"description": "a b", "wait": False}),
        ({"description": " "}, {}),
    ],
)
def test_options_are_tidied_and_what_is_left_out_stays_so(given, kept):
    assert {key: value for key, value in Asked(**given).options(600).items() if value is not None} == kept


@pytest.mark.parametrize(
    "given", [{"timeout": 0}, {"timeout": "11m"}, {"timeout": "soon"}, {"crds": "all"}, {"description": "a" * 501}]
)
def test_a_bad_option_is_named(given):
    with pytest.raises(Invalid, match=f"`{next(iter(given))}` must be"):
        Asked(**given).options(600)

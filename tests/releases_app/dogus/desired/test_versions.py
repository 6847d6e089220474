from itertools import combinations

import pytest

from project.common.errors import Invalid
from releases_app.dogus.desired import versions
from releases_app.dogus.desired.versions import DOGU

ASCENDING = ["0", "1.2", "1.2.3", "1.2.3-1", "1.2.3-2", "1.2.3-10", "1.2.3.1-1", "1.2.10", "1.10", "2", "20240101-1"]


def test_a_build_number_makes_a_version_newer():
    for older, newer in combinations(ASCENDING, 2):
        assert (DOGU.compare(older, newer), DOGU.compare(newer, older)) == (-1, 1)


@pytest.mark.parametrize("same", ["1.2.0", "1.2.0.0-0", "1.2-0", "01.02", " 1.2\r\n"])
def test_missing_parts_are_zero(same):
    assert DOGU.compare("1.2", same) == 0


@pytest.mark.parametrize(
    "text", ["", "v1.2.3", "1.2.3-rc1", "1.2.3-1-1", "1.2.3.4.5", "1..2", "1.", "1-", "-1", "1+2", "\u0661", "9" * 5000]
)
def test_what_is_no_version_is_refused(text):
    with pytest.raises(Invalid, match="is not a dogu version"):
        versions.parse(text)


@pytest.mark.parametrize(
    ("constraint", "admitted"),
    [
        ("", "1.2.2 1.2.3 1.2.3-1"),
        ("1.2.3", "1.2.3"),
        ("=1.2.3", "1.2.3"),
        ("==1.2.3-0", "1.2.3"),
        ("<1.2.3", "1.2.2"),
        ("<=1.2.3", "1.2.2 1.2.3"),
        (">1.2.3", "1.2.3-1"),
        (" >=1.2.3 ", "1.2.3 1.2.3-1"),
    ],
)
def test_constraints(constraint, admitted):
    assert [each for each in ("1.2.2", "1.2.3", "1.2.3-1") if DOGU.admits(constraint, each)] == admitted.split()


@pytest.mark.parametrize("text", [">= 1", ">=1,<2", ">=1 <2", "~1.2", "^1", "!=1", "=>1", "===1", ">=", "1.x", "*"])
def test_what_is_no_constraint_is_refused(text):
    with pytest.raises(Invalid, match="is not a dogu version constraint"):
        DOGU.admits(text, "1")

from fractions import Fraction

import pytest

from project.common import quantities


def test_every_spelling_of_an_amount_is_equal():
    assert {quantities.parse(each) for each in ("1.5Ki", "1536", 1536, "+1.536k", "1536e0", "1536000m")} == {1536}
    assert quantities.parse("1n") == Fraction(1, 10**9)


@pytest.mark.parametrize("text", ["", "Gi", "2GB", "2 Gi", "2gi", "1e3Gi", "NaN", "Infinity", "1e999999999", "٣Gi"])
def test_what_kubernetes_refuses_is_no_quantity(text):
    assert quantities.parse(text) is None

import pytest

from project.common import public_url
from project.common.errors import Invalid


@pytest.fixture
def read(monkeypatch):
    def read(url, prefix):
        monkeypatch.setenv("QUARTERDECK_PUBLIC_URL", url)
        monkeypatch.setenv("QUARTERDECK_URL_PREFIX", prefix)
        return public_url.url_and_prefix()

    return read


@pytest.mark.parametrize(
    ("url", "prefix", "expected"),
    [
        ("", "/", ("", "")),
        ("", " ops/deck/ ", ("", "/ops/deck")),
        ("HTTPS://Ops.example.com:8443/Deck/", "", ("https://ops.example.com:8443/Deck", "/Deck")),
        ("http://[::1]/", "/deck", ("http://[::1]/deck", "/deck")),
    ],
)
def test_either_setting_may_name_the_prefix(read, url, prefix, expected):
    assert read(url, prefix) == expected


@pytest.mark.parametrize(
    ("url", "prefix"),
    [("ops.example.com", ""), ("https://a/b?c", ""), ("https://me@a", ""), ("https://a/b", "/c"), ("", "/a/../b")],
)
def test_a_malformed_or_contradictory_address_is_refused(read, url, prefix):
    with pytest.raises(Invalid):
        read(url, prefix)

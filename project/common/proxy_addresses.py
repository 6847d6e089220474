"""A proxy's address, as Go reads it. No message quotes the text, which may hold a password."""

from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Proxy:
    scheme: str
    address: str
    username: str = ""
    password: str = field(default="", repr=False)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.address}"

    @property
    def url_with_login(self) -> str:
        login = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}@" if self.username else ""
        return f"{self.scheme}://{login}{self.address}"

    @property
    def basic_login(self) -> str | None:
        """For `urllib3.make_headers`, so that UTF-8 goes over the wire."""
        return f"{self.username}:{self.password}".encode().decode("latin-1") if self.username else None


def of_variable(text: str, source: str) -> Proxy:
    return parse(text if "://" in text else f"http://{text}", source)


def parse(text: str, source: str) -> Proxy:
    """Raises a `ValueError` that has no cause, since `urlsplit` quotes what it cannot read."""
    scheme, _, rest = text.partition("://")
    if scheme.lower() not in PORTS:
        raise ValueError(f"{source} must be an address that starts with http://, https:// or socks5://")
    if set(rest.rpartition("@")[0]) & set("/?#[]"):  # a part of the login would pass for the host
        raise ValueError(f"{source} has one of / ? # [ ] in its login. Percent-encode it, as in %2F for /")
    with suppress(ValueError):
        url = urlsplit(text)
        if url.hostname and url.port != 0:
            host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
            # Go always lets a SOCKS proxy look the name up. Python's libraries do that only for `socks5h`.
            scheme = "socks5h" if url.scheme == "socks5" else url.scheme
            login = unquote(url.username or ""), unquote(url.password or "")
            return Proxy(scheme, f"{host}:{url.port or PORTS[scheme]}", *login)
    raise ValueError(f"{source} has no valid host and port")

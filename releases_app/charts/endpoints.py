"""An address with the settings for reaching it, and the rules for where its credentials may go."""

from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from project.common import addresses, downloads


@dataclass(frozen=True)
class Endpoint:
    url: str
    login: tuple[str, str] | None = field(default=None, repr=False)
    ca: str = ""
    plain_http: bool | None = None  # for oci://; None where nobody chose
    pass_credentials: bool = False
    query: str = field(default="", repr=False)  # a credential too, such as Azure's shared access signature

    @property
    def signed_url(self) -> str:
        return f"{self.url.partition('#')[0].partition('?')[0]}?{self.query}" if self.query else self.url

    @property
    def origin(self) -> tuple[str, str, int]:
        scheme = "http://" if self.plain_http else "https://"
        return downloads.origin(self.url.replace("oci://", scheme, 1) if self.url.startswith("oci://") else self.url)

    @property
    def is_loopback(self) -> bool:
        return addresses.is_loopback(self.origin[1])

    def covers(self, address: str) -> bool:
        mine, theirs = urlsplit(self.url), urlsplit(address)
        is_below = f"{theirs.path}/".startswith(f"{mine.path}/") and ".." not in theirs.path.split("/")
        return is_below and downloads.origin(self.url) == downloads.origin(address)

    def at(self, address: str, *, is_relative: bool = False) -> "Endpoint":
        """These settings for an address that its index names, with the credentials only where they may go."""
        here = replace(self, url=address, plain_http=self.origin[0] == "http")
        if here.origin != self.origin:
            login = self.login if self.pass_credentials else None
            return replace(self, url=address, plain_http=None, login=login, query="")
        # As in Helm, the query replaces that of a relative address.
        return here if is_relative or (self.covers(address) and "?" not in address) else replace(here, query="")

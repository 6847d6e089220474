"""Charts in an OCI registry, through the distribution API."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit
from urllib.request import parse_http_list

from requests.utils import parse_header_links

from project.common import downloads
from project.common.errors import Invalid, Problem, TooLarge, Unavailable
from project.common.tarballs import MAX_ARCHIVE_BYTES
from project.common.trees import Tree
from releases_app.charts import entries, ordering
from releases_app.charts.endpoints import Endpoint

MAX_DOCUMENT_BYTES = 4 << 20
MAX_PAGES = 100

_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
PATH = re.compile(rf"{_COMPONENT}(?:/{_COMPONENT})*")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_REFERENCE = re.compile(rf"(?P<path>{PATH.pattern})(?::(?P<tag>[\w.+-]{{1,128}}))?(?:@(?P<digest>{DIGEST.pattern}))?")
_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_CONTENT = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
# Docker Hub is known by one name, and has its API and its token service under two others.
_HUB, _HUB_NAMES, _HUB_TOKENS = "registry-1.docker.io", ("docker.io", "index.docker.io"), "auth.docker.io"


class NotAChart(Invalid):
    """Registries hold images and other artifacts too."""


class WrongDigest(Invalid):
    code = "wrong-digest"
    title = "A download is not what its source promises"


@dataclass(frozen=True)
class Reference:
    path: str
    version: str
    digest: str

    @classmethod
    def of(cls, address: str) -> "Reference":
        if not (found := _REFERENCE.fullmatch(address.removeprefix("oci://").partition("/")[2].rstrip("/"))):
            raise Invalid(f"{downloads.shown(address)} is not a chart's address, such as oci://host/charts/name.")
        return cls(found["path"], (found["tag"] or "").replace("_", "+"), found["digest"] or "")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Manifest:
    config: str
    content: str
    created: str


class Registry:
    # What a message advises.
    without_tls = "a repository with `plain_http`"
    other_host = "An admin can allow that with the repository's `pass_credentials` setting."

    def __init__(self, endpoint: Endpoint) -> None:
        host = urlsplit(endpoint.url).netloc
        self._endpoint = endpoint
        self._host = _HUB if host in _HUB_NAMES else host
        self._scheme = "http" if endpoint.plain_http else "https"
        self._login: tuple[str, str] | None = None  # once the registry has asked for it
        self._token = ""
        self._withheld_from = ""

    def check_login(self) -> None:
        self._get("")

    def paths(self) -> Iterator[str]:
        return self._pages("_catalog", "repositories")

    def tags(self, path: str) -> Iterator[str]:
        return self._pages(f"{path}/tags/list", "tags")

    def versions(self, path: str) -> list[str]:
        """A tag cannot hold `+`, so Helm writes `_`."""
        return ordering.newest_first(tag.replace("_", "+") for tag in self.tags(path))

    def digest(self, path: str, version: str) -> str:
        """Of a tag's manifest, without a pull. Empty if only a GET can tell that, or the cause of a refusal."""
        try:
            answer = self._get(f"{path}/manifests/{version.replace('+', '_')}", accept=_MANIFEST, head=True)
        except downloads.Refused as refusal:
            if refusal.answer.status in (404, 500, 502, 503, 504):
                raise
            return ""
        return digest if DIGEST.fullmatch(digest := answer.headers.get("Docker-Content-Digest", "")) else ""

    def any_manifest(self, path: str, reference: str, accept: str) -> tuple[str, Tree]:
        """With its digest. `reference` is a tag or a digest."""
        answer = self._get(f"{path}/manifests/{reference}", accept=accept)
        promised = reference if DIGEST.fullmatch(reference) else answer.headers.get("Docker-Content-Digest", "")
        if DIGEST.fullmatch(promised):
            require_digest(answer.body, promised, f"The manifest of oci://{self._host}/{path} {reference}")
        return f"sha256:{hashlib.sha256(answer.body).hexdigest()}", self._document(answer.body)

    def manifest(self, path: str, version: str, digest: str = "") -> Manifest:
        what = f"oci://{self._host}/{path} {version or digest}"
        document = self.any_manifest(path, digest or version.replace("+", "_"), _MANIFEST)[1]
        try:
            config = document["config"]
            (content, *_) = (layer["digest"] for layer in document["layers"] if layer["mediaType"] in _CONTENT)
            if config["mediaType"] == _CONFIG and DIGEST.fullmatch(config["digest"]) and DIGEST.fullmatch(content):
                created = (document.get("annotations") or {}).get("org.opencontainers.image.created")
                return Manifest(config["digest"], content, entries.line(created, 40))
        except (KeyError, TypeError, ValueError, AttributeError):
            pass
        raise NotAChart(f"{what} is not a Helm chart.")

    def metadata(self, path: str, manifest: Manifest) -> Tree:
        return self._document(self.blob(path, manifest.config, MAX_DOCUMENT_BYTES))

    def archive(self, path: str, manifest: Manifest) -> bytes:
        return self.blob(path, manifest.content, MAX_ARCHIVE_BYTES)

    def blob(self, path: str, digest: str, limit: int) -> bytes:
        content = self._get(f"{path}/blobs/{digest}", limit=limit, accept="*/*").body
        require_digest(content, digest, f"The download from oci://{self._host}/{path}")
        return content

    def _pages(self, route: str, field: str) -> Iterator[str]:
        query = ""
        for _ in range(MAX_PAGES):
            answer = self._get(route + query)
            items = self._document(answer.body).get(field)
            yield from (item for item in (items if isinstance(items, list) else []) if isinstance(item, str))
            links = [
                link["url"] for link in parse_header_links(answer.headers.get("Link", "")) if link.get("rel") == "next"
            ]
            if not links:
                return
            query = f"?{links[0].partition('?')[2]}"  # only that, so the credentials stay with this host
        raise TooLarge(f"{self._host} lists its {field} on more than {MAX_PAGES} pages.")

    def _document(self, body: bytes) -> Tree:
        try:
            document = json.loads(body)
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict):
            raise Invalid(f"{self._host} does not answer as an OCI registry does.")
        return document

    def _get(
        self, route: str, limit: int = MAX_DOCUMENT_BYTES, accept: str = "application/json", *, head: bool = False
    ) -> downloads.Answer:
        try:
            try:
                return self._send(route, limit, accept, head)
            except downloads.Refused as refusal:
                if refusal.answer.status != 401 or not self._meet(refusal.answer):
                    raise
            return self._send(route, limit, accept, head)
        except downloads.Refused as refusal:
            if self._withheld_from and refusal.answer.status in (401, 403):
                raise Problem(
                    f"{self._host} wants the credentials sent to another host, {self._withheld_from}. {self.other_host}"
                ) from None
            raise

    def _send(self, route: str, limit: int, accept: str, head: bool) -> downloads.Answer:
        headers = {"Accept": accept, **({"Authorization": f"Bearer {self._token}"} if self._token else {})}
        url, ca = f"{self._scheme}://{self._host}/v2/{route}", self._endpoint.ca
        try:
            return downloads.fetch(
                url, limit=limit, login=self._login, headers=headers, ca=ca, verbatim=True, head=head
            )
        except Unavailable as problem:
            if self._scheme == "http" or "[SSL" not in str(problem) or "CERTIFICATE" in str(problem):
                raise
            if self._endpoint.plain_http is not None or not self._endpoint.is_loopback:
                raise Unavailable(f"{problem} A registry without TLS needs {self.without_tls}.") from None
        self._scheme = "http"
        return self._send(route, limit, accept, head)

    def _meet(self, refusal: downloads.Answer) -> bool:
        """Answers a challenge, and says whether there is anything new to try."""
        scheme, _, rest = refusal.headers.get("WWW-Authenticate", "").partition(" ")
        if downloads.origin(refusal.url)[1:] != downloads.origin(f"{self._scheme}://{self._host}")[1:]:
            return False  # it comes from where a download was redirected to
        if scheme.lower() == "bearer":
            pairs = (item.partition("=") for item in parse_http_list(rest))
            challenge = {key.strip().lower(): value.strip(' "') for key, _, value in pairs}
            self._login, self._token = None, self._new_token(challenge)
            return True
        is_new, self._login = self._login != self._endpoint.login, self._endpoint.login
        return is_new

    def _new_token(self, challenge: dict[str, str]) -> str:
        realm = challenge.get("realm", "")
        downloads.require_address(realm, f"The token service that {self._host} names")
        login = self._endpoint.login
        if login and not self._may_log_in_at(realm):
            login, self._withheld_from = None, "://".join(urlsplit(realm)[:2])
        query = urlencode({key: challenge[key] for key in ("service", "scope") if challenge.get(key)})
        url = f"{realm}{'&' if '?' in realm else '?'}{query}"
        granted = self._document(downloads.fetch(url, limit=1 << 20, login=login, ca=self._endpoint.ca).body)
        token: Any = granted.get("token") or granted.get("access_token")
        if not (isinstance(token, str) and token.isascii() and token.isprintable()):
            raise Invalid(f"{downloads.shown(realm)} answered without a token.")
        return token

    def _may_log_in_at(self, realm: str) -> bool:
        """A token service often has another port than its registry."""
        scheme, host, _ = downloads.origin(realm)
        is_own = host == self._endpoint.origin[1] or (self._host, host) == (_HUB, _HUB_TOKENS)
        return self._endpoint.pass_credentials or (is_own and scheme in ("https", self._scheme))


def find_tag(version: str, manifest_of: Callable[[str], Manifest]) -> tuple[str, Manifest] | None:
    """An exact version as the registry spells it, with or without a leading `v`. It needs no list of tags."""
    for spelling in (version, version[1:] if version.startswith("v") else f"v{version}"):
        try:
            return spelling, manifest_of(spelling)
        except downloads.Refused as refusal:
            if refusal.answer.status != 404:
                raise
    return None


def require_digest(content: bytes, digest: str, what: str) -> None:
    found, promised = hashlib.sha256(content).hexdigest(), digest.removeprefix("sha256:")
    if found != promised:
        raise WrongDigest(
            f"{what} has the digest {found[:12]}, but its source promises {promised[:12]}. It was not used."
        )

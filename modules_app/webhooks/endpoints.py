"""Where each of the two ports listens, and how the API server is told to reach it."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings

from modules_app.config import places
from modules_app.webhooks.catalog import ADMISSION_PORT, CONVERSION_PORT
from project.clusters import access
from project.common.errors import Invalid
from project.common.trees import Tree
from project.storage import keys

_WORDS = {ADMISSION_PORT: "validating", CONVERSION_PORT: "conversion"}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_FILES = {"SERVER_CERT": "tls.crt", "SERVER_KEY": "tls.key", "CA": "ca.crt"}
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Endpoint:
    prefix: str  # of its variables
    address: str
    port: int
    host: str  # the name that the API server expects in the certificate
    target: Tree  # `url` or `service`
    files: dict[str, Path]  # by the end of the variable's name; empty if Quarterdeck makes the certificate
    client_authorities: list[Path]
    secret_path: str  # what the path of every call has to begin with


def of(port: str) -> Endpoint:
    word = _WORDS[port]
    prefix = f"{word.upper()}_WEBHOOK"
    given: Tree = settings.WEBHOOK_PORTS[prefix]
    has_service = bool(given["SERVICE_NAME"]) or not access.context(places.CLUSTER)
    address = given["LISTEN_ADDRESS"] or ("0.0.0.0" if has_service else "127.0.0.1")
    # Most API servers cannot be given a certificate to show, so knowing the address has to stand for a login.
    is_exposed = address not in _LOOPBACK and not given["CLIENT_CA"]
    secret_path = f"/{keys.derive(f'webhooks.path.{port}').hex()[:32]}" if is_exposed else ""
    target: Tree
    if given["URL"] or not has_service:
        url = given["URL"].rstrip("/") or _local_url(prefix, address, given["LISTEN_PORT"])
        host, target = _host_of(url, prefix), {"url": url + secret_path}
    else:
        name, namespace = given["SERVICE_NAME"] or f"shell-operator-{word}-svc", _namespace()
        service = {"name": name, "namespace": namespace, "port": 443, "path": secret_path}
        host, target = f"{name}.{namespace}.svc", {"service": service}
    files = {end: Path(given[end] or f"/{word}-certs/{name}") for end, name in _FILES.items()}
    is_supplied = any(given[end] for end in _FILES) or files["SERVER_CERT"].exists()
    authorities = [Path(each) for each in given["CLIENT_CA"]]
    return Endpoint(
        prefix, address, given["LISTEN_PORT"], host, target, files if is_supplied else {}, authorities, secret_path
    )


def _local_url(prefix: str, address: str, port: int) -> str:
    """Registering an address that the API server cannot reach would block every write that a rule matches."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    cluster, server = access.get(places.CLUSTER), access.client(places.CLUSTER).server
    if cluster.is_sandbox and not cluster.simulated_reason:
        raise Invalid(
            "With real pods the sandbox has a network of its own, from which its API server cannot reach this "
            "machine. Start it with QUARTERDECK_SANDBOX_PODS=simulated."
        )
    if host in _LOOPBACK and urlsplit(server).hostname not in _LOOPBACK:
        raise Invalid(
            f"The API server at {server} cannot reach this machine at {host}. "
            f"Set QUARTERDECK_{prefix}_URL and {prefix}_LISTEN_ADDRESS to an address that it can."
        )
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def _host_of(url: str, prefix: str) -> str:
    try:
        parts = urlsplit(url)
        if url.isascii() and url == f"https://{parts.netloc}" and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise Invalid(f"QUARTERDECK_{prefix}_URL must be https://HOST or https://HOST:PORT, not {url!r}.")


def _namespace() -> str:
    if settings.SHELL_NAMESPACE:
        return str(settings.SHELL_NAMESPACE)
    if not _POD_NAMESPACE.is_file():
        raise Invalid("SHELL_OPERATOR_NAMESPACE is not set. It names the namespace of the webhooks' Service.")
    return _POD_NAMESPACE.read_text().strip()

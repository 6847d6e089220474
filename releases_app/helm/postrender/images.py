"""Image names and registry addresses, each in one spelling so that they can be compared."""

DOCKER_HUB = "docker.io"
DOCKER_HUB_HOSTS = (DOCKER_HUB, "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com")


def is_host(segment: str) -> bool:
    """As container runtimes tell a host from the first part of a name on Docker Hub."""
    return "." in segment or ":" in segment or segment == "localhost" or segment != segment.lower()


def repository(image: str) -> str:
    """Host and path, without tag or digest: `nginx:1` is `docker.io/library/nginx`."""
    *parents, last = image.partition("@")[0].split("/")
    host = _host(parents.pop(0)) if parents and is_host(parents[0]) else DOCKER_HUB
    if host == DOCKER_HUB and not parents:
        parents = ["library"]
    return "/".join([host, *parents, last.partition(":")[0]])


def prefix(address: str) -> str:
    """Also of what `docker login` takes, such as `https://index.docker.io/v1/`."""
    host, _, path = address.split("://", 1)[-1].rstrip("/").partition("/")
    return _host(host) if path in ("", "v1", "v2") else f"{_host(host)}/{path}"


def spellings(address: str) -> list[str]:
    """The kubelet compares hosts literally, so a pull secret needs an entry for each."""
    host, slash, path = address.partition("/")
    return [each + slash + path for each in (DOCKER_HUB_HOSTS if host == DOCKER_HUB else [host])]


def _host(host: str) -> str:
    return DOCKER_HUB if host.lower() in DOCKER_HUB_HOSTS else host.lower()

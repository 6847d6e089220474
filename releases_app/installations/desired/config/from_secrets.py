"""How values from Secrets reach a server without passing through a ConfigMap: as variables and mounted files."""

import hashlib
import posixpath
import re
from collections.abc import Iterator

from project.common.errors import Invalid
from releases_app.installations.desired.manifest.model import Host, Installation, SecretKey, Settings

CLUSTER_SECRET = "CLICKHOUSE_INTERNODE_CLUSTER_SECRET"
READ_BY_US, READ_BY_THE_POD = "k8s_secret_", "k8s_secret_env_"

_MAX_NAME = 63


def variable_name(section: str, path: str) -> str:
    original = f"CONFIGURATION_{section.upper()}_{path}"
    name = re.sub(r"[^A-Z0-9_]", "", original.upper().replace("/", "_"))
    if len(name) <= _MAX_NAME:
        return name.rstrip("_")
    suffix = hashlib.md5(original.encode(), usedforsecurity=False).hexdigest().upper()
    return f"{name[:_MAX_NAME].rstrip('_')}_{suffix}"


def cluster_secret(installation: Installation) -> SecretKey | None:
    """One variable serves all clusters, so the first one's Secret does."""
    return next((each.secret for each in installation.clusters if isinstance(each.secret, SecretKey)), None)


def variables(installation: Installation, host: Host) -> dict[str, SecretKey]:
    """Every pod has the variables of all hosts. Where hosts name different Secrets, each gets its own."""
    found: dict[str, SecretKey] = {}
    paths: dict[str, str] = {}
    for section, path, source in _references(installation, host):
        name = variable_name(section, path)
        if paths.setdefault(name, path) != path:
            raise Invalid(f"{source.path} would share the variable {name} with {paths[name]}. Rename one of them.")
        found.setdefault(name, source)
    if secret := cluster_secret(installation):
        found[CLUSTER_SECRET] = secret
    return found


def mounted_files(installation: Installation) -> dict[str, tuple[str, SecretKey]]:
    """By the name of its volume: a file's folder below the server's configuration, and its source."""
    found: dict[str, tuple[str, SecretKey]] = {}
    of_hosts = [installation.section("files", of=host) for host in installation.hosts if host.files]
    for files in (installation.section("files"), *of_hosts):
        for key, source in _secret_keys(files):
            name = re.sub(r"^[^a-z]+|[^-a-z0-9]", "", key.lower())[:_MAX_NAME]
            if not name or name.endswith("-") or ".." in key.split("/"):
                raise Invalid(f"{source.path}: no volume can be named after this file. Rename it.")
            folder = posixpath.normpath(f"secrets.d/{key}/{source.name}")
            other_folder, other = found.setdefault(name, (folder, source))
            if (other_folder, other.key) != (folder, source.key):
                raise Invalid(f"{source.path} would share the volume {name} with {other.path}. Rename one of them.")
    return found


def _references(installation: Installation, host: Host) -> Iterator[tuple[str, str, SecretKey]]:
    of_users = _secret_keys(installation.section("users"))
    # The old spelling comes first, since it wins over the new one.
    for path, source in sorted(of_users, key=lambda each: f"/{READ_BY_THE_POD}" not in each[0]):
        if f"/{READ_BY_US}" not in (target := path.replace(f"/{READ_BY_THE_POD}", "/")):
            yield "users", target, source
    sections = [(name, installation.section(name)) for name in ("profiles", "quotas", "settings")]
    for each in (host, *installation.hosts):
        if any(isinstance(value, SecretKey) for value in each.settings.values()):
            sections.append(("settings", installation.section("settings", of=each)))
    for section, settings in sections:
        for path, source in _secret_keys(settings):
            yield section, path, source


def _secret_keys(settings: Settings) -> list[tuple[str, SecretKey]]:
    return [(path, value) for path in sorted(settings) if isinstance(value := settings[path], SecretKey)]

"""Where the configuration will not do what a manifest's author may expect. No warning quotes a value."""

import re
from collections.abc import Iterator

from releases_app.installations.desired.config import built_in, from_secrets, misplaced, server_files, users
from releases_app.installations.desired.manifest.model import Installation, SecretKey, Settings

_PATH = "spec.configuration"
_MARKUP = re.compile(r"</[\w.-]+>|/>|<!\[CDATA\[|&(lt|gt|amp|quot|apos|#\d+|#x[0-9a-fA-F]+);")


def about(installation: Installation) -> Iterator[str]:
    yield from users.warnings(installation)
    yield from misplaced.warnings(installation)
    unhashed = {path: value for path, value in installation.users.items() if not path.endswith("/password")}
    yield from _markup(unhashed, f"{_PATH}.users")
    yield from _markup(installation.profiles, f"{_PATH}.profiles")
    yield from _markup(installation.quotas, f"{_PATH}.quotas")
    yield from _markup(installation.settings, f"{_PATH}.settings")
    yield from _dropped_files(installation.files, f"{_PATH}.files")
    for host in installation.hosts:
        source = server_files.path_of(host)
        yield from _markup(host.settings, f"{source}.settings")
        yield from _dropped_files(host.files, f"{source}.files")
        for path, value in host.settings.items():
            if installation.settings.get(path, value) != value:
                yield f"{source}.settings.{path}: the server reads {_PATH}.settings last, so the value there wins."
    yield from _cluster_secrets(installation)


def _markup(settings: Settings, source: str) -> Iterator[str]:
    for path, value in settings.items():
        texts = () if isinstance(value, SecretKey) else (value,) if isinstance(value, str) else value
        if any(_MARKUP.search(text) for text in texts):
            yield f"{source}.{path}: the value looks like XML, but reaches the server as text. Put markup in `files`."


def _dropped_files(files: Settings, source: str) -> Iterator[str]:
    for key, text in files.items():
        if isinstance(text, str) and built_in.FIXED_NAME.fullmatch(key.rpartition("/")[2]):
            yield f"{source}.{key}: the file is left out, as its name is kept for a built-in one. Rename it."


def _cluster_secrets(installation: Installation) -> Iterator[str]:
    is_too_old = built_in.oldest_version(installation) < built_in.CLUSTER_SECRETS_SINCE
    used = from_secrets.cluster_secret(installation)
    for cluster in installation.clusters:
        path, secret = f"{_PATH}.clusters[{cluster.name}].secret", cluster.secret
        if secret and is_too_old:
            yield f"{path}: it is left out, as ClickHouse before 20.10 knows no cluster secrets."
        elif used and isinstance(secret, SecretKey) and (secret.name, secret.key) != (used.name, used.key):
            yield f"{path}: all clusters share one variable, so this one uses the Secret {used.name} too."

"""What `serve` settles before it starts any role."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import connection

from project.accounts import groups
from project.accounts.models import User
from project.administration import clusters, people
from project.clusters import configured, typed_scopes
from project.common.errors import Conflict, Invalid
from project.runtime.models import Instance
from project.storage import keys, schema
from project.storage.transactions import writing

log = logging.getLogger(__name__)


@contextmanager
def sole_use_of_sqlite(roles: list[str]) -> Iterator[None]:
    """A second `serve` on the same file could be pointed at another cluster, and run the first one's operations."""
    with (settings.DATA_DIR / "serve.lock").open("a") as lock:
        if connection.vendor == "sqlite" and "controller" in roles:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, not inherited by forks
            except OSError:
                raise Conflict(
                    f"Another Quarterdeck is using the data folder {settings.DATA_DIR}. "
                    "Stop it, or set QUARTERDECK_DATA_DIR to another folder."
                ) from None
        yield


def prepare_database() -> None:
    schema.migrate()
    with schema.setting_up():
        key_check = keys.check(settings.SECRET_KEY)
        instance, _ = Instance.objects.get_or_create(id=1, defaults={"key_check": key_check})
        if instance.key_check != key_check:
            raise Invalid(
                "The database was encrypted with another key. Restore secret.key in the data folder, "
                "or set QUARTERDECK_SECRET_KEY to the key that it held. During a key rotation, run rotate_key."
            )


def prepare_clusters(roles: list[str]) -> None:
    """Every role refuses contexts that its own kubeconfig lacks. As for `default`, the controller's settings count."""
    contexts = configured.read()
    if "controller" in roles:
        clusters.configure(contexts)
    try:
        granted = (scope for grant in groups.parse(settings.OIDC_GROUPS) for scope in grant.scopes)
        typed_scopes.require_clusters(scope.partition("/")[0] for scope in granted)
    except Invalid as doubt:  # not refused, since a cluster can only be registered once Quarterdeck runs
        log.warning("QUARTERDECK_OIDC_GROUPS: %s", doubt)


def first_password() -> str | None:
    with schema.setting_up():
        if not settings.FIRST_ADMIN_PASSWORD:
            return people.create_first_admin()
        hashed = make_password(settings.FIRST_ADMIN_PASSWORD)
        with writing():
            if not people.create_first_admin():
                return None
            User.objects.filter(username=people.FIRST_ADMIN).update(password=hashed)
        return "$QUARTERDECK_ADMIN_PASSWORD"

"""Gets a registry a new access token.

A service that rotates refresh tokens takes a second use of one for theft, and revokes them all. So a process claims the
registry in the database first, and stores the answer in the transaction that gives the claim back.
"""

import time
from collections.abc import Callable
from datetime import datetime, timedelta

from django.db import Error, connection
from django.utils import timezone

from project.clusters import observing
from project.common import downloads
from project.common.errors import NotFound, Problem, Unavailable
from project.storage.transactions import storable, writing
from releases_app.registries import oauth, reporting
from releases_app.registries.models import Registry

# Longer than the two requests of a refresh can take.
CLAIM_SECONDS = 2 * (downloads.DEADLINE_SECONDS + downloads.SILENCE_SECONDS) + 20
PATIENCE_SECONDS = 30
POLL_SECONDS = 0.2
MIN_INTERVAL_SECONDS = 1
STORE_ATTEMPTS = 30


class Busy(Unavailable):
    """Another process holds the claim."""


def renew(registry_id: int, is_wanted: Callable[[Registry], bool]) -> None:
    """`is_wanted` is asked under the claim, since another process may just have done it. A failure is recorded too."""
    observing.refuse_writes()
    if not (claimed := _claim(registry_id, is_wanted)):
        return
    asked_at = timezone.now()
    grant, failure = oauth.Grant("", "", 0), None
    try:
        grant = oauth.refresh(claimed.token_url, claimed.client_id, claimed.client_secret, claimed.refresh_token)
        if not grant.access_token:
            raise oauth.TokenRefused(f"{downloads.shown(claimed.token_url)} answered without an `access_token`.")
    except Problem as problem:
        failure = problem
    # The answer may hold the only copy of the next refresh token.
    for attempts_left in reversed(range(STORE_ATTEMPTS)):
        try:
            _store(claimed, grant, failure, asked_at)
            break
        except Error:
            if not attempts_left:
                raise
            connection.close()
            time.sleep(1)
    if failure:
        raise failure


def _claim(registry_id: int, is_wanted: Callable[[Registry], bool]) -> Registry | None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with writing() as now:
            if not (registry := Registry.objects.filter(id=registry_id).first()):
                raise NotFound("The image registry was deleted.")
            if not registry.uses_oauth or not is_wanted(registry):
                return None
            if registry.claimed_until is None or registry.claimed_until < now:
                registry.claimed_until = now + timedelta(seconds=CLAIM_SECONDS)
                registry.save(update_fields=["claimed_until"])
                return registry
        if time.monotonic() > deadline:
            raise Busy(f"The token of image registry {registry.name} is being renewed already, with no answer yet.")
        time.sleep(POLL_SECONDS)


def _store(claimed: Registry, grant: oauth.Grant, failure: Problem | None, asked_at: datetime) -> None:
    with writing():
        if not (registry := Registry.objects.filter(id=claimed.id).first()):
            return
        if registry.claimed_until == claimed.claimed_until:
            registry.claimed_until = None
        # Otherwise an admin has entered another grant meanwhile, and the answer is about the old one.
        if (registry.token_url, registry.refresh_token) == (claimed.token_url, claimed.refresh_token):
            registry.refresh_token = grant.refresh_token or registry.refresh_token
            if failure:
                registry.failures += 1
                registry.error, registry.renew_at = storable(str(failure)), reporting.next_attempt(registry.failures)
            else:
                _accept(registry, grant, asked_at)
        registry.save()
        reporting.changed(registry.name)


def _accept(registry: Registry, grant: oauth.Grant, asked_at: datetime) -> None:
    registry.edition += grant.access_token != registry.password
    registry.password, registry.renewed_at = grant.access_token, asked_at
    registry.expires_at = asked_at + timedelta(seconds=grant.lifetime)
    registry.renew_at = asked_at + timedelta(seconds=max(grant.lifetime / 2, MIN_INTERVAL_SECONDS))
    registry.failures, registry.error = 0, ""

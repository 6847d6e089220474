"""Reading and changing what one release declares about its upgrades."""

from contextlib import suppress
from dataclasses import asdict

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import Invalid
from project.common.trees import Tree
from project.live import feed
from project.storage.transactions import writing
from releases_app.guards import declarations
from releases_app.guards.models import GuardSettings
from releases_app.guards.premises import Need
from releases_app.guards.semver_ranges import SEMVER
from releases_app.releases.models import Release
from releases_app.releases.observed import neighbours


def describe(release: Release) -> Tree:
    """From the mirror, so it also answers while the cluster is away."""
    revisions = release.history
    annotation = (revisions.filter(status="deployed").first() or revisions[0]).declaration
    text, name = neighbours.settings_of(release.ref), str(release.ref)
    apps, error = neighbours.of_cluster(release.cluster_id), ""
    try:
        declarations.read(annotation, text, release.namespace)
    except Invalid as problem:
        error = str(problem)
    edges = [(app.name, need) for app in apps.values() for need in app.needs]

    def link(other: str, need: Need) -> Tree:
        provider, is_met = apps.get(need.name), need.optional
        if provider:
            is_met = False
            with suppress(Invalid):
                is_met = SEMVER.admits(need.constraint, provider.version)
        return asdict(need) | {"name": other, "version": apps[other].version if other in apps else "", "met": is_met}

    return {
        "annotation": annotation,
        "settings": text,
        "error": error,
        "dependencies": [link(need.name, need) for owner, need in edges if owner == name],
        "dependants": [link(owner, need) for owner, need in edges if need.name == name],
    }


def change(actor: Actor, release: Release, text: str) -> None:
    """Only for admins, since it can lift what only they may override."""
    actor.require(Role.ADMIN, "change a release's guard")
    declarations.read("", text := text.removeprefix("\ufeff").replace("\r\n", "\n"), release.namespace)
    where = {"cluster": release.cluster, "namespace": release.namespace, "name": release.name}
    with writing():
        GuardSettings.objects.filter(**where).delete()
        if text.strip():
            GuardSettings.objects.create(**where, text=text)
        audit.record(actor, "release.guard", release.key, text if text.strip() else "The settings are removed.")
        feed.publish("releases", release.key)

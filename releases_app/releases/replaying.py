"""What a person's rollback and one by policy have in common."""

from project.operations.run import Run
from releases_app.helm import records
from releases_app.helm.commands import Flags
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans.intents import Rollback
from releases_app.releases import changes


def intend(release: ReleaseRef, history: list[Header], revision: int, flags: Flags) -> Rollback:
    """Helm starts from the newest record, whatever its status."""
    changes.require_installed(release, history, not_in=())
    return Rollback(release, history, release.read(history[-1].revision), release.read(revision), flags)


def made_by(run: Run, release: ReleaseRef, target: int, history: list[Header]) -> Header | None:
    """The revision that an earlier attempt of this operation completed."""
    noted = (header for header in history if header.revision in run.memo.get("rollback_revisions", ()))
    deployed = (header for header in noted if header.status in records.GOOD)
    return next((header for header in deployed if release.read(header.revision).replayed_revision == target), None)

"""The plans that need no chart: of a rollback, an uninstall, a recovery and the chart's tests."""

from contextlib import suppress

from project.common.errors import Conflict, NotFound
from project.common.masking import Masker
from project.common.trees import digest
from project.operations.planning import ChartHook, Plan
from releases_app.helm import archives, manifests
from releases_app.helm.commands import Flags
from releases_app.helm.records import Damaged, Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import locks, outdated_records, planner
from releases_app.plans.intents import Rollback, Uninstall
from releases_app.releases.observed import owners
from releases_app.releases.plan import assessment, common
from releases_app.releases.plan.common import Planned
from releases_app.releases.requests import RecoveryRequest, ReleaseRequest, RollbackRequest, UninstallRequest

ANOTHER_UNINSTALL = "Someone else's uninstall may still be at work. This one would stop its hooks and run them again."


def target_revision(release: ReleaseRef, history: list[Header], asked: int | None) -> int:
    """Unasked, the newest earlier revision that worked. Helm would take the one before, whatever became of it."""
    if asked is None and history[-1].status == "uninstalled":
        return history[-1].revision
    if asked is None:
        for header in reversed(history[:-1]):
            with suppress(Damaged):
                if header.is_good and not release.read(header.revision).flaw:
                    return header.revision
        raise Conflict(f"The release {release} has no earlier revision that was deployed and passed its health gate.")
    if asked not in (known := [header.revision for header in history]):
        raise NotFound(f"The release {release} has no revision {asked}. Helm keeps {', '.join(map(str, known))}.")
    return asked


def intend_rollback(release: ReleaseRef, history: list[Header], revision: int, flags: Flags) -> Rollback:
    """Helm starts from the newest record, whatever its status."""
    common.require_installed(release, history)
    return Rollback(release, history, release.read(history[-1].revision), release.read(revision), flags)


def of_rollback(request: RollbackRequest, history: list[Header], masker: Masker) -> Planned:
    intent = intend_rollback(request.release, history, request.revision, request.flags)
    draft = planner.draft(intent, None, masker)
    notes = common.notes_on(history) + owners.of(intent.release, history).notes + _notes_on_crds(intent)
    if flaw := intent.target.flaw:
        notes.append(f"Revision {intent.target.header.revision} {flaw}.")
    draft.plan.notes[:0] = notes
    return Planned(draft.plan, draft, assessment.of_rollback(draft, request.gate).add_to(draft.plan))


def _notes_on_crds(intent: Rollback) -> list[str]:
    """Only Quarterdeck updates them, and then it has kept the chart."""
    if not intent.base or intent.base.chart_label == intent.target.chart_label:
        return []
    chart = archives.find(intent.base.kept_chart)
    return [f"CRDs are not rolled back: those in crds/ of {chart.label} stay."] if chart and chart.crd_files else []


def require_something_left(request: UninstallRequest, history: list[Header]) -> None:
    release = request.release
    common.require_installed(release, history)
    if history[-1].status == "uninstalled" and request.keep_history:
        raise Conflict(f"The release {release} is uninstalled already. Only its history is left.")


def intend_uninstall(release: ReleaseRef, history: list[Header], *, keep_history: bool = False) -> Uninstall:
    newest = None if history[-1].status == "uninstalled" else release.read(history[-1].revision)
    return Uninstall(release, history, newest, keep_history)


def of_uninstall(request: UninstallRequest, history: list[Header], masker: Masker) -> Planned:
    require_something_left(request, history)
    release = request.release
    draft = planner.draft(intent := intend_uninstall(release, history, keep_history=request.keep_history), None, masker)
    warnings, newest = owners.of(release, history).notes, history[-1]
    notes = warnings + (common.notes_on(history) if newest.is_pending else [])
    if not request.keep_history:
        notes.append("The history and the values are erased, so this cannot be rolled back.")
    # Whoever names a plan has seen its warnings.
    questions = [] if request.planned_inputs else list(warnings)
    if _may_have_a_writer(release, newest):
        notes.append(f"{ANOTHER_UNINSTALL} It waits for approval.")
        questions.insert(0, ANOTHER_UNINSTALL)
    draft.plan.notes[:0] = notes
    draft.plan.from_revision = newest.revision
    draft.plan.chart = (intent.base or release.read(newest.revision)).chart_label
    if intent.base:
        draft.plan.checklist = assessment.of_uninstall(release, request.overrides)
    return Planned(draft.plan, draft, questions=questions)


def _may_have_a_writer(release: ReleaseRef, newest: Header) -> bool:
    if newest.status != "uninstalling" or locks.writer_of(release, newest):
        return False
    return not locks.is_abandoned(newest) or bool(locks.running_hooks(release, newest))


def locked_revision(release: ReleaseRef, history: list[Header]) -> Header:
    if not (newest := history[-1]).is_locked:
        raise Conflict(f"The release {release} is not locked: revision {newest.revision} is {newest.status}.")
    if (writer := locks.writer_of(release, newest)) and not writer.is_finished:
        raise Conflict(
            f"Operation {writer.id} is changing {release}. Wait for it or cancel it: it unlocks what it locked."
        )
    return newest


def fingerprint(locked: Header) -> str:
    """A record that is written again has a writer."""
    return digest(locked.uid, locked.resource_version)


def of_recovery(request: RecoveryRequest, history: list[Header], masker: Masker) -> Planned:
    locked = locked_revision(release := request.release, history)
    record = release.read(locked.revision)
    notes = [
        f"Revision {locked.revision} is marked failed instead of {locked.status}. No object is changed and no record "
        "is deleted. Afterwards, upgrade or roll back: the change may have been applied in part.",
        _evidence(release, locked),
        *(each.message for each in outdated_records.unserved(release, record.objects)),
    ]
    if owners.of(release, history).warning:
        notes.append("A module or Flux manages this release, and may be the writer.")
    plan = Plan(unchanged=len(record.objects), notes=notes, chart=record.chart_label, from_revision=locked.revision)
    return Planned(plan)


def _evidence(release: ReleaseRef, locked: Header) -> str:
    if writer := locks.writer_of(release, locked):
        return f"Its writer was operation {writer.id}, which has ended."
    idle = f"It was last written {locks.idle_seconds(locked) / 60:.0f} minutes ago"
    if locks.running_hooks(release, locked):
        return f"{idle}, and one of its hooks is still running. Its writer may be alive, so this waits for approval."
    if locks.is_abandoned(locked):
        return f"{idle}, and none of its hooks is running."
    return f"{idle}, so its writer may still be at work. Go on only if you know that it is gone."


def tested_revision(release: ReleaseRef, history: list[Header]) -> Record:
    common.require_installed(release, history, not_in=("uninstalled",))
    if not (record := release.read(history[-1].revision)).tests:
        raise Conflict(f"The chart of {release} has no tests.")
    return record


def of_tests(request: ReleaseRequest, history: list[Header], masker: Masker) -> Planned:
    release = request.release
    record = tested_revision(release, history)
    tests = [ChartHook("test", str(test.get("kind")), str(test.get("name"))) for test in record.tests]
    objects = (item for test in record.tests for item in manifests.parse(str(test.get("manifest")), release.namespace))
    return Planned(
        Plan(
            unchanged=len(record.objects),
            notes=common.notes_on(history),
            hooks=tests,
            also_touches=sorted({item.namespace for item in objects}),
            pull_secrets=planner.pull_secrets_named_in(release, record),
            chart=record.chart_label,
            from_revision=record.header.revision,
        )
    )

"""What all changes to a release have in common: the steps around Helm, and the check for a stale plan."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from project.clusters import access
from project.common.errors import Conflict, Problem, StalePlan, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.kube.client import resource_path
from project.kube.errors import ApiError
from project.operations import plans
from project.operations.kinds import Done, Outcome, Repeat, StepKind, Wait
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.helm import postrender, records, store
from releases_app.helm.commands import Helm, HelmFailed
from releases_app.helm.manifests import Rendered
from releases_app.helm.plans import INPUTS, MEMO, Side
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.registries import pull_secrets
from releases_app.releases import foresight, locks
from releases_app.releases.models import Revision
from releases_app.upgrades import checklist, premises

MIRROR_PATIENCE_SECONDS = 5
PLAN_TIMEOUT = 300  # it may download a chart, and it sends each object as a dry run

_API_VERSION = re.compile(r"([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+")


def release_of(request: Tree) -> ReleaseRef:
    return ReleaseRef(request["cluster"], request["namespace"], request["name"])


def address(release: ReleaseRef) -> Tree:
    return {"cluster": release.cluster, "namespace": release.namespace, "name": release.name}


def page(operation: Operation) -> str:
    release = release_of(operation.request)
    return reverse("release", args=[release.cluster, release.namespace, release.name])


def helm_for(run: Run, release: ReleaseRef) -> Helm:
    return Helm(release.cluster, release.namespace, release.name, run, run.log)


def inputs(history: list[Header]) -> dict[str, str]:
    """What a plan depends on. A record's uid also tells a reinstalled release from the old one."""
    return {"the release": digest([history[-1].uid, store.last_deployed(history).uid] if history else None)}


def notes_on(history: list[Header]) -> list[str]:
    if (latest := history[-1]).is_locked:
        return [f"Revision {latest.revision} is {latest.status}. This change waits until that lock is gone."]
    return []


def notes_on_apis(release: ReleaseRef, objects: Iterable[Rendered]) -> list[str]:
    """Helm cannot work from a stored manifest that names a kind which the cluster has dropped."""
    used = {(item.api_version, item.kind) for item in objects if _API_VERSION.fullmatch(item.api_version)}
    client, served = access.client(release.cluster), set()
    for version in {version for version, _ in used}:
        try:
            listing = client.find(resource_path(version, "").rstrip("/")) or {}
        except ApiError:  # an aggregated API that is down has not been removed
            served |= {pair for pair in used if pair[0] == version}
        else:
            served |= {(version, resource["kind"]) for resource in listing.get("resources") or []}
    return [
        f"The cluster does not serve {version} {kind}, which the stored manifest uses. Helm will fail on it."
        for version, kind in sorted(used - served)
    ]


def require_installed(release: ReleaseRef, history: list[Header], *, not_in: tuple[str, ...]) -> None:
    if not history:
        raise Conflict(f"The release {release} no longer exists.")
    if history[-1].status in not_in:
        raise Conflict(f"The release {release} cannot be changed this way while it is {history[-1].status}.")


def masked(masker: Masker, compute: Callable[[], Tree]) -> Tree:
    """Helm's errors may quote values."""
    try:
        return compute()
    except Problem as problem:
        problem.args = (masker.text(str(problem)),)
        raise


def warnings_in(plan: Tree) -> list[str]:
    return [premise["name"] for premise in plan.get("premises", ()) if premise["state"] == premises.WARNING]


def planned(run: Run, compute: Callable[[list[Header]], Tree], *, finishes_uninstall: bool = False) -> Outcome:
    """The first step: the same plan as the preview's, from the release as it is now."""
    release = release_of(run.request)
    access.require_reachable(release.cluster)
    if isinstance(history := locks.clear(run, release, finishes_uninstall=finishes_uninstall), Wait):
        return history
    current = _inputs_apart_from_own(run, history)
    plans.require_fresh(run.request.get("planned_inputs", {}), current)
    # A queued request must not reach a release that took this one's name, here or in another cluster.
    if history and not any(
        header.uid in run.request["known_records"] or locks.is_own(run, header) for header in history
    ):
        happened = "replaced" if run.request["known_records"] else "installed by someone else"
        raise Conflict(f"The release {release} was {happened} after this change was requested.")
    if history and _was_overtaken(run, history, current):
        raise StalePlan(
            f"This change is stale: someone else has changed {release} since its first attempt, and it would undo "
            "that. Nothing was changed. Preview and request it again."
        )
    run.remember(inputs=current)  # before anything can fail, so that a retry knows what this attempt saw
    plan = compute(history)
    more_inputs, memo = plan.pop(INPUTS, {}), plan.pop(MEMO, {})
    if not run.operation.needs_cleanup:  # or its own first attempt may have changed them
        plans.require_fresh(run.request.get("planned_inputs", {}), more_inputs)
    run.remember(**memo)
    run.record_plan(plan)
    checklist.require_met(plan)
    if unseen := set(warnings_in(plan)) - set(run.request.get("seen_warnings", warnings_in(plan))):
        raise StalePlan(f"The plan is stale: the premise {min(unseen)} no longer holds. Preview again.")
    foresight.require_no_conflict(plan)
    # Whoever names a plan has seen what it risks.
    risks = [*memo.get("grave_risks", ()), *(() if "planned_inputs" in run.request else memo.get("risks", ()))]
    if risks and not run.approver_of(question := f"risks/{digest(risks)}"):
        return Wait(f"{' '.join(risks)} Approve to go on.", for_approval=True, question=question)
    counts = [f"{count} to {action}" for action, count in plan["summary"].items() if count and action != "unchanged"]
    warned = f" Despite a warning: {', '.join(warnings)}." if (warnings := warnings_in(plan)) else ""
    return Done((f"Objects: {', '.join(counts)}." if counts else "No object changes.") + warned)


def as_planned(run: Run, *, finishes_uninstall: bool = False) -> list[Header] | Wait | Repeat:
    """The history, if the release is unlocked and still as the plan found it."""
    release = release_of(run.request)
    if isinstance(history := locks.clear(run, release, finishes_uninstall=finishes_uninstall), Wait):
        return history
    if _inputs_apart_from_own(run, history) != run.memo["inputs"]:
        return Repeat("plan", "The release changed after the plan was made.")
    return history


def stamped_by(run: Run) -> Callable[[list[Header]], Header | None]:
    return lambda history: next(
        (each for each in history if locks.is_own(run, each) and each.status in records.GOOD), None
    )


def pull_secrets_named_in(release: ReleaseRef, record: Record) -> list[str]:
    """A stored manifest is not post-rendered again, but the Secrets that it names may be gone."""
    rules = postrender.Rules(pull_secrets.rules(release.cluster))
    texts = [record.manifest, *(str(hook.get("manifest")) for hook in record.hooks)] if rules.pull_secrets else []
    needed = ((text, pair) for text in texts for pair in postrender.apply(text, release.namespace, rules).secrets)
    return sorted({"/".join(pair) for text, pair in needed if pair[1] in text})


def ensure_pull_secrets(run: Run, release: ReleaseRef, *, after_helm: bool = False) -> None:
    """Those in a namespace that the chart itself creates have to wait for Helm."""
    plan = run.operation.plan
    coming = {each["name"] for each in plan["changes"] if (each["kind"], each["action"]) == ("Namespace", "create")}
    pairs = (entry.partition("/")[::2] for entry in plan.get("pull_secrets", ()))
    if due := [pair for pair in pairs if (pair[0] in coming - {release.namespace}) == after_helm]:
        run.check()
        pull_secrets.ensure(release.cluster, due, run.log)


def applied(run: Run, made: Callable[[list[Header]], Header | None], change: Callable[[list[Header]], None]) -> Outcome:
    """The second step. `made` finds the revision that an earlier attempt completed, and `change` runs Helm."""
    release = release_of(run.request)
    access.require_reachable(release.cluster)
    if not (revision := made(release.history())):
        if not isinstance(history := as_planned(run), list):
            return history
        run.require_cleanup()
        try:
            change(history)
        except HelmFailed:
            # The error may quote a rendered Secret, and only Helm's new record says what those hold.
            with suppress(Problem):
                Side.of(release.read(locks.next_revision(history))).teach(run.masker)
            raise
        if not (revision := made(release.history())):
            # If its last write fails, Helm only warns.
            raise Unavailable("Helm reported success, but its revision is not recorded as deployed.")
    ensure_pull_secrets(run, release, after_helm=True)
    run.remember(revision=revision.revision)
    return Done(f"Revision {revision.revision} is deployed.")


def _was_overtaken(run: Run, history: list[Header], current: dict[str, str]) -> bool:
    """A request that names no plan takes the release as its first attempt finds it, and only so."""
    if "inputs" in run.memo:
        return bool(run.memo["inputs"] != current)
    return run.step.attempts > 1 and store.last_deployed(history).uid not in run.request["known_records"]


def _inputs_apart_from_own(run: Run, history: list[Header]) -> dict[str, str]:
    return inputs([header for header in history if not locks.is_own(run, header)])


def mirrored(run: Run) -> QuerySet[Revision]:
    return Revision.objects.filter(**address(release_of(run.request)))


def once_listed(run: Run, is_listed: bool) -> Outcome:
    """So that whoever sees the operation succeed also sees its outcome in lists."""
    if is_listed:
        return Done()
    if (since := run.step.waiting_since) and (timezone.now() - since).total_seconds() >= MIRROR_PATIENCE_SECONDS:
        return Done("The watch is behind, so lists may show the old state for a while.")
    return Wait("Waiting for the watch to report the change.", MIRROR_PATIENCE_SECONDS, keep_lanes=True)


def _confirm(run: Run) -> Outcome:
    return once_listed(run, mirrored(run).filter(revision=run.memo["revision"], status__in=records.GOOD).exists())


CONFIRM = StepKind("confirm", "See it in the release list", _confirm)
UNLOCK = StepKind(
    "unlock", "Leave no revision pending", lambda run: Done(locks.release_own(run, release_of(run.request)))
)

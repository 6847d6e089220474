"""Running the tests that a release's chart brings."""

from contextlib import suppress

from project.clusters import access
from project.common.errors import Conflict, Problem
from project.common.trees import Tree, at
from project.operations import kinds
from project.operations.planning import Plan
from project.operations.run import Run
from releases_app.helm import commands, live, manifests, plans
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import pods, secrecy
from releases_app.plans import applier, planner
from releases_app.releases import changes

LOGGED_LINES = 200


class TestsFailed(Problem):
    code = "tests-failed"
    title = "A chart test failed"


def tested_revision(release: ReleaseRef, history: list[Header]) -> Record:
    changes.require_installed(release, history, not_in=("uninstalled",))
    if not (record := release.read(history[-1].revision)).tests:
        raise Conflict(f"The chart of {release} has no tests.")
    return record


def plan(request: Tree, history: list[Header]) -> changes.Planned:
    release = changes.release_of(request)
    record = tested_revision(release, history)
    tests = [{"event": "test", "kind": str(test.get("kind")), "name": str(test.get("name"))} for test in record.tests]
    objects = (item for test in record.tests for item in manifests.parse(str(test.get("manifest")), release.namespace))
    return changes.Planned(
        Plan(
            unchanged=len(record.objects),
            notes=changes.notes_on(history),
            hooks=tests,
            also_touches=sorted({item.namespace for item in objects}),
            pull_secrets=planner.pull_secrets_named_in(release, record),
            chart=record.chart_label,
            from_revision=record.header.revision,
        )
    )


def _plan_step(run: Run) -> kinds.Outcome:
    return changes.planned(run, lambda history: plan(run.request, history))


def _test_step(run: Run) -> kinds.Outcome:
    release = changes.release_of(run.request)
    if not isinstance(history := changes.as_planned(run), list):
        return history
    before = tested_revision(release, history)
    plans.Side.of(before).teach(run.masker)
    applier.ensure_pull_secrets(run, release)
    try:
        applier.helm_for(run, release).test()
    except commands.HelmFailed as failure:
        # Helm also marks a test as failed that it could not create.
        if not failure.transient and (failed := _report(run, release, before)):
            raise TestsFailed(f"Failed: {', '.join(failed)}. {failure}") from None
        raise
    _report(run, release, before)
    return kinds.Done(f"Tests passed: {len(before.tests)}.")


def _report(run: Run, release: ReleaseRef, before: Record) -> list[str]:
    """Logs each test's outcome and output, and returns the names of those that failed."""
    failed = []
    for earlier, test in zip(before.tests, release.read(before.header.revision).tests, strict=False):
        # Helm stops at the first failure, and leaves the others' results from last time.
        has_run = test.get("last_run") != earlier.get("last_run")
        phase = str(at(test, "last_run", "phase")).lower() if has_run else "not run"
        run.log(f"{test.get('kind')} {test.get('name')}: {phase}")
        if phase == "failed":
            failed.append(str(test.get("name")))
        if has_run:
            for item in manifests.parse(str(test.get("manifest")), release.namespace):
                _log_output(run, release, item)
    return failed


def _log_output(run: Run, release: ReleaseRef, item: manifests.Rendered) -> None:
    """Helm's own `--logs` fails a passed test whose pod is gone, or is not a Pod."""
    client = access.client(release.cluster)
    with suppress(Problem):
        (observed,) = live.read(client, [item])
        for pod in pods.pods_of(client, observed.live)[:1] if observed.live else ():
            secrecy.learn_live(run.masker, client, [item], [pod])
            run.log(pods.log_of(client, pod, tail=LOGGED_LINES)[0].rstrip())


KIND = kinds.register(
    kinds.Kind(
        "release.test",
        steps=(
            kinds.StepKind("plan", "Find the tests", _plan_step, kinds.HELM_POOL),
            kinds.StepKind("test", "Run them with Helm", _test_step, kinds.HELM_POOL, commands.CHANGE_TIMEOUT + 60),
        ),
        page=changes.page,
    )
)

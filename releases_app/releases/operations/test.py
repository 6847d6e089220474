"""Running the tests that a release's chart brings."""

from contextlib import suppress

from project.clusters import access
from project.common.errors import Problem
from project.common.trees import at
from project.operations.kinds import HELM_POOL, Done, Outcome, StepKind
from releases_app.helm import archives, commands, live, manifests
from releases_app.helm.failures import HelmFailed
from releases_app.helm.records import Record
from releases_app.helm.store import ReleaseRef
from releases_app.live_objects import live_secrets, pods
from releases_app.plans import applier
from releases_app.releases.operations import steps
from releases_app.releases.operations.steps import ReleaseRun
from releases_app.releases.plan import remedies
from releases_app.releases.requests import ReleaseRequest

LOGGED_LINES = 200


class TestsFailed(Problem):
    code = "tests-failed"
    title = "A chart test failed"


def _plan_step(run: ReleaseRun[ReleaseRequest]) -> Outcome:
    return steps.planned(run, remedies.of_tests)


def _test_step(run: ReleaseRun[ReleaseRequest]) -> Outcome:
    release = run.request.release
    if not isinstance(history := steps.as_planned(run), list):
        return history
    before = remedies.tested_revision(release, history)
    archives.side_of(before).teach(run.masker)
    applier.ensure_pull_secrets(run, release)
    try:
        applier.helm_for(run, release).test()
    except HelmFailed as failure:
        # Helm also marks a test as failed that it could not create.
        if not failure.transient and (failed := _report(run, release, before)):
            raise TestsFailed(f"Failed: {', '.join(failed)}. {failure}") from None
        raise
    _report(run, release, before)
    return Done(f"Tests passed: {len(before.tests)}.")


def _report(run: ReleaseRun[ReleaseRequest], release: ReleaseRef, before: Record) -> list[str]:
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


def _log_output(run: ReleaseRun[ReleaseRequest], release: ReleaseRef, item: manifests.Rendered) -> None:
    """Helm's own `--logs` fails a passed test whose pod is gone, or is not a Pod."""
    client = access.client(release.cluster)
    with suppress(Problem):
        (observed,) = live.read(client, [item])
        for pod in pods.pods_of(client, observed.live)[:1] if observed.live else ():
            live_secrets.learn(run.masker, client, [item], [pod])
            run.log(pods.log_of(client, pod, tail=LOGGED_LINES)[0].rstrip())


KIND = steps.register(
    "test",
    ReleaseRequest,
    StepKind("plan", "Find the tests", _plan_step, HELM_POOL),
    StepKind("test", "Run them with Helm", _test_step, HELM_POOL, commands.CHANGE_TIMEOUT + 60),
)

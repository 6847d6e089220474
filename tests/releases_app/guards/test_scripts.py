"""Scripts in real pods. The engine runs inside the test process; test_guarded.py of the modules kills a real worker."""

import shutil
import uuid
from dataclasses import replace

import pytest

from project.accounts.roles import Actor, Role
from project.clusters import access
from project.common.errors import Conflict, Forbidden, OnlyObserving
from project.kube import exec
from project.kube.client import KubeClient
from project.kube.errors import ApiError
from project.operations import steering
from project.operations.interruptions import Cancelled, ShuttingDown
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.guards.scripts import journal, upgrade_scripts
from releases_app.guards.scripts.container import Container
from releases_app.guards.scripts.journal import Journal
from tests.project.sandbox.support import BUSYBOX
from tests.support.engine import ADA
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.waiting import eventually

NAMESPACE, PASSWORD = "scripts", "correct-horse-battery"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
# Counts its runs, and goes on once the file `$1.go` is there.
WAITING = 'echo run >>"$1"; echo begun; until [ -f "$1.go" ]; do sleep 0.1; done; echo ended; exit $(cat "$1.go")'


@pytest.fixture(scope="module")
def pod(real_cluster, tmp_path_factory):
    bare = tmp_path_factory.mktemp("bare")
    shutil.copy(shutil.which("busybox"), bare / "sleep")
    real_cluster.sandbox.load_image("sandbox.test/bare:1", bare, ["/sleep"])
    api = real_cluster.api
    api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    api.create(PODS.replace("pods", "secrets"), {"metadata": {"name": "db"}, "stringData": {"WORD": PASSWORD}})
    idle = {"image": BUSYBOX, "command": ["sleep", "3600"]}
    locked = {**idle, "securityContext": {"readOnlyRootFilesystem": True, "runAsUser": 1000}}
    containers = [
        {"name": "main", **idle, "envFrom": [{"secretRef": {"name": "db"}}]},
        {"name": "locked", **locked},
        {"name": "sealed", **locked, "volumeMounts": [{"name": "empty", "mountPath": "/dev/shm", "readOnly": True}]},
        {"name": "bare", "image": "sandbox.test/bare:1", "args": ["3600"]},
    ]
    spec = {
        "containers": containers,
        "volumes": [{"name": "empty", "emptyDir": {}}],
        "terminationGracePeriodSeconds": 0,
    }
    eventually(lambda: api.find(PODS.replace("pods", "serviceaccounts/default")))
    api.create(PODS, {"metadata": {"name": "app"}, "spec": spec})
    eventually(lambda: api.get(f"{PODS}/app")["status"]["phase"] == "Running", 90)
    yield api.get(f"{PODS}/app")
    api.delete(f"/api/v1/namespaces/{NAMESPACE}")


class Bench:
    def __init__(self, engine, api, pod):
        self.engine, self.api, self.pod = engine, api, pod
        self.journal = Journal("default", NAMESPACE, uuid.uuid4().hex)
        self.file = f"/tmp/{self.journal.name}"

    def run(self, text, *arguments, converges=False, **options):
        content = text.encode() if isinstance(text, str) else text
        script = upgrade_scripts.Script("pre-upgrade", content, "/scripts/pre.sh", arguments or [self.file], 60)
        script = replace(script, **options)

        def step(run):
            return upgrade_scripts.run_once(run, self.journal, "key", script, lambda: self.pod)

        return self.engine.run(self.engine.kind(step, converges=converges))

    def steer(self, action, operation):
        return self.engine.settled(action(ADA, operation.id))

    def sh(self, program):
        return exec.run(self.api, self.pod, ["sh", "-c", program]).stdout.decode()

    def runs(self):
        return self.sh(f"cat {self.file}").count("run")

    def let_end(self, exit_code=0):
        self.sh(f"echo {exit_code} >{self.file}.new; mv {self.file}.new {self.file}.go")


@pytest.fixture
def bench(engine, real_cluster, pod, settings, monkeypatch):
    settings.KUBECONFIG = str(real_cluster.kubeconfig)
    monkeypatch.setattr(access, "_clients", {})
    # The in-memory database cannot be shared with the heartbeat's thread.
    monkeypatch.setattr("project.operations.heartbeat.BEAT_SECONDS", 3600)
    settings.LEASE_SECONDS = 3600
    return Bench(engine, real_cluster.api, pod)


@pytest.fixture
def once_begun(monkeypatch):
    """Calls each action with the run, the next time that a script prints `begun`."""
    actions, log = [], Run.log

    def logging(run, text):
        log(run, text)
        if "begun" in text and actions:
            actions.pop(0)(run)

    monkeypatch.setattr(Run, "log", logging)
    return lambda *more: actions.extend(more)


def log_of(operation):
    return operation.steps.get().log


def cancel(run):
    Operation.objects.filter(id=run.operation.id).update(cancelled_by="ada")
    run.interruption = Cancelled


def test_exec_keeps_streams_apart_and_bounded(real_cluster, pod):
    data = bytes(range(256)) * 8000
    result = exec.run(real_cluster.api, pod, ["sh", "-c", "cat; echo $0 >&2; exit 7", "a b&c"], stdin=data)
    assert result == exec.Result(7, data[-exec.KEPT_BYTES :], b"a b&c\n")


def test_exec_ends_at_its_deadline_although_stdin_is_not_read(real_cluster, pod):
    with pytest.raises(exec.TimedOut):
        exec.run(real_cluster.api, pod, ["sleep", "20"], stdin=bytes(32 << 20), timeout=0.5)


def test_exec_is_refused_when_observing_or_by_the_cluster(real_cluster, pod):
    with pytest.raises(OnlyObserving):
        exec.run(KubeClient(str(real_cluster.kubeconfig), read_only=True), pod, ["true"])
    with pytest.raises(ApiError, match="container other is not valid"):
        exec.run(real_cluster.api, pod, ["true"], container="other")


def test_a_script_runs_once_with_its_words_and_leaves_its_output_masked(bench):
    script = 'echo run >>"$1"; printf "[%s]" "$2" "$3"; echo; echo $WORD >&2; printf last'
    operation = bench.run(script, bench.file, "1.0 $(id)", "")
    assert operation.state == "succeeded", operation.error
    assert "[1.0 $(id)][]\n<secret:" in log_of(operation)
    assert log_of(operation).endswith("\nlast")
    assert not bench.sh(f"ls -d {bench.journal.read('key').folder}")
    Operation.objects.all().delete()
    assert bench.run(script).steps.get().note.startswith("Not run again.")
    assert bench.runs() == 1


@pytest.mark.parametrize(
    ("content", "container"),
    [
        (b"\xef\xbb\xbf#!/bin/sh -e\r\nif true; then\r\necho fine\r\nfi\r\n", "main"),
        (b"#!/bin/sh\necho fine", "locked"),
    ],
)
def test_windows_text_and_a_read_only_image_work(bench, content, container):
    operation = bench.run(content, container=container)
    assert (operation.error, log_of(operation).splitlines()[-1]) == ("", "fine")


@pytest.mark.parametrize(
    ("content", "container", "cause"),
    [
        ("true", "bare", "has no shell"),
        ("true", "sealed", "none of /tmp, /var/tmp and /dev/shm is writable"),
        ("true", "other", "the pod has only main, locked"),
        ("#!/bin/bash\ntrue", "", "has no executable /bin/bash"),
        (None, "", "has no executable /scripts/pre.sh"),
    ],
)
def test_what_keeps_a_script_from_starting_is_named(bench, content, container, cause):
    operation = bench.run(content, container=container)
    assert operation.state == "failed"
    assert cause in operation.error
    assert not upgrade_scripts.has_started(bench.journal, "key")


def test_a_script_in_the_image_runs_by_its_path_unless_it_has_crlf(bench):
    bench.sh(f"printf '#!/bin/sh\\r\\necho $0\\r\\n' >{bench.file}; chmod +x {bench.file}")
    operation = bench.run(None, path=bench.file)
    assert "Windows line ends" in operation.error
    bench.sh(f"dos2unix {bench.file}")
    assert log_of(bench.steer(steering.retry, operation)).endswith(f"\n{bench.file}")


def test_the_deadline_ends_a_script_and_all_that_it_started(bench, settings):
    settings.SCRIPT_TIMEOUT = 1
    operation = bench.run("setsid sleep 771 & (env -i sleep 772 &); (trap '' TERM; sleep 773) & sleep 774")
    assert "stopped at its deadline of 1 s" in operation.error
    assert "sleep 77" not in bench.sh("ps")


def test_a_failed_script_runs_again_only_when_asked(bench):
    bench.let_end(3)
    operation = bench.engine.after_timers(bench.run(WAITING, converges=True))
    assert (operation.failures, bench.runs()) == (2, 1)
    assert "exit code 3" in operation.error
    assert "Its last line: “ended”" in bench.steer(steering.retry, operation).error
    bench.let_end()
    assert (bench.run(WAITING).state, bench.runs()) == ("succeeded", 3)


def test_the_outcome_is_learnt_from_the_pod_after_a_lost_connection(
    bench, real_cluster, once_begun, settings, tmp_path
):
    with Proxy(real_cluster.api.server) as proxy:
        settings.KUBECONFIG = str(write_kubeconfig(tmp_path / "kubeconfig", real_cluster, proxy.url))
        once_begun(lambda run: proxy.drop_connections(), lambda run: bench.let_end())
        operation = bench.run(WAITING)
        assert operation.reason.startswith("Lost sight of the script.")
        operation = bench.engine.after_timers(operation)
    assert (operation.state, bench.runs()) == ("succeeded", 1)
    assert log_of(operation).endswith("ended")


def test_a_script_that_was_recorded_but_never_started_runs(bench, monkeypatch):
    start = Container.start

    def crash(*arguments):
        monkeypatch.setattr(Container, "start", start)
        raise ShuttingDown

    monkeypatch.setattr(Container, "start", crash)
    bench.let_end()
    operation = bench.run(WAITING)
    assert (operation.state, operation.steps.get().attempts, bench.runs()) == ("succeeded", 2, 1)


def test_each_unknown_outcome_needs_a_word_of_its_own(bench, once_begun):
    once_begun(cancel)
    assert bench.run(WAITING).state == "cancelled"
    eventually(lambda: "pre.sh" not in bench.sh("ps"), 10)
    Operation.objects.all().delete()
    operation = bench.run(WAITING)
    assert (operation.needs_approval, operation.holds_lanes, bench.runs()) == (True, True, 1)
    assert "stopped part-way" in operation.reason
    once_begun(cancel)
    assert bench.steer(steering.approve, operation).state == "cancelled"
    operation = bench.steer(steering.retry, operation)
    assert (operation.needs_approval, operation.approved_by, bench.runs()) == (True, "", 2)
    with pytest.raises(Forbidden):
        steering.skip(Actor("vera", Role.VIEWER), operation.id)
    operation = bench.steer(steering.skip, operation)
    assert (operation.state, bench.runs()) == ("succeeded", 2)
    assert operation.steps.get().note == "ada said that the pre-upgrade script has finished."
    with pytest.raises(Conflict):
        steering.skip(ADA, operation.id)


def entry(number=0, state="started", pod="app"):
    return journal.Entry("key", state, f"{number:04}", "", pod, "main", "earlier", "/tmp/gone")


@pytest.mark.parametrize(("name", "known"), [("gone", "That pod is gone."), ("app", "has been restarted since.")])
def test_a_script_that_left_no_trace_waits_for_approval(bench, name, known):
    bench.journal.write("key", entry(pod=name), replacing=None)
    bench.let_end()
    operation = bench.run(WAITING)
    assert (known in operation.reason, bench.runs()) == (True, 0)
    assert (bench.steer(steering.approve, operation).state, bench.runs()) == ("succeeded", 1)


def test_the_journal_is_bounded_and_admits_one_of_two_writers(bench, monkeypatch):
    monkeypatch.setattr(journal, "KEPT_ENTRIES", 3)
    for number in range(5):
        bench.journal.write(str(number), entry(number, "succeeded" if number else "started"), replacing=None)
    assert [key for key in "01234" if bench.journal.read(key)] == ["0", "3", "4"]
    with pytest.raises(Conflict):
        bench.journal.write("4", entry(), replacing=None)

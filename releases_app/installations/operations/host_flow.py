"""Takes one host as far as it can go without waiting. It runs in a thread, and can be repeated from any point."""

import time
from dataclasses import dataclass, replace
from functools import partial

from django.conf import settings

from project.common.errors import Problem
from project.common.trees import Tree, at, digest
from project.kube import health
from project.kube.status_fields import is_going
from releases_app.installations.clickhouse import schema
from releases_app.installations.clickhouse.server import Server
from releases_app.installations.clickhouse.transport import SqlFailed
from releases_app.installations.desired.manifest.model import Host
from releases_app.installations.desired.objects import volume_check
from releases_app.installations.observed import ledger, membership, servers
from releases_app.installations.observed.objects import CLAIM, STATEFUL_SET, is_ready, label_of, name_of
from releases_app.installations.operations import gates, propagation
from releases_app.installations.operations.requests import HostProgress
from releases_app.installations.operations.writer import Writer
from releases_app.installations.plan import differences, donors, dry_runs, verdicts
from releases_app.installations.plan.goal import Goal
from releases_app.installations.plan.verdicts import KEEP, RELOAD, Verdict

# How much longer than the pause an excluded host waits for the others to hear of it. They fail over anyway.
HEARING_SECONDS = 30
_AFTER_WRITING = ("start", "schema", "replicate")


class Waiting(Exception):
    """`is_patient` for a wait that has no deadline, since the host is making progress."""

    def __init__(self, reason: str, *, is_patient: bool = False) -> None:
        super().__init__(reason)
        self.is_patient = is_patient


@dataclass
class HostFlow:
    goal: Goal
    writer: Writer
    host: Host
    progress: HostProgress  # kept between calls
    is_heard: bool  # all servers have loaded the shared configuration as it stood before this call

    def __post_init__(self) -> None:
        self.seen, self.name = self.writer.seen, self.host.stateful_set
        self.policy = self.goal.installation.policy
        self.siblings = self.goal.siblings(self.seen, self.name)
        self.step = ""

    def advance(self) -> bool:
        """True once the host is done."""
        try:
            self._run()
        except Waiting as waiting:
            if self.progress.step != self.step or waiting.is_patient:
                self.progress.since = time.time()
            self.progress.step, self.progress.reason = self.step, str(waiting)
            if time.time() - self.progress.since > settings.HOST_TIMEOUT:
                raise Problem(f"Gave up after {settings.HOST_TIMEOUT:g} s. {waiting}") from None
            return False
        return True

    def _run(self) -> None:
        if self.progress.step not in _AFTER_WRITING or membership.loss(self.seen, self.name):
            verdict = dry_runs.judge(self.goal, self.seen, self.host)
            if self.progress.keeps_pod:
                verdict = replace(verdict, action=RELOAD, replaces_pod=False, leaves_volume=False)
            self._leave(verdict)
            self._write(verdict)
            if verdict.action in (KEEP, RELOAD):
                settle(self.goal, self.writer, self.host)
                return
        if self.goal.installation.is_stopped:
            self._stop()
        else:
            self._start()
            self._join()
        settle(self.goal, self.writer, self.host)

    def _leave(self, verdict: Verdict) -> None:
        if membership.loss(self.seen, self.name):
            self.writer.record(self.name, has_joined=False, is_founder=False)
        is_in_use = is_ready(self.seen.pod(self.name)) and membership.is_member(self.seen, self.name)
        if self.goal.installation.is_stopped or not (verdict.replaces_pod and self.siblings):
            self._route()
        elif is_in_use:
            self._check()
            self._exclude()
            self._drain(verdict)
        elif gates.serving(self.seen, self.siblings):  # it comes back only once it has caught up
            self.writer.record(self.name, is_out=True)

    def _check(self) -> None:
        """At every call until the pod is replaced, since a sibling may fail at any time."""
        self.step = "check"
        if missing := gates.may_restart(self.seen, self.name, self.siblings, self.policy.max_lag_seconds):
            self.progress.out_since = None
            self.writer.bring_back(self.name)
            raise Waiting(missing)

    def _exclude(self) -> None:
        self.step = "exclude"
        is_new = not membership.record_of(self.seen, self.name).is_out or self.seen.is_serving(self.name)
        self.writer.record(self.name, is_out=True)
        self._route()
        if is_new or self.progress.out_since is None:
            self.progress.out_since = time.time()
        if not (servers.has_sql() and self.policy.excludes):
            return
        # Clients keep addresses for a while, and nothing tells when they have let go.
        overdue = time.time() - self.progress.out_since - self.policy.propagation_seconds
        if is_new or overdue < (0 if self.is_heard else HEARING_SECONDS):
            raise Waiting("Clients and the other servers are turning away from it.", is_patient=True)

    def _drain(self, verdict: Verdict) -> None:
        self.step = "drain"
        if self.policy.drains and (busy := gates.idle(self.seen, self.name)):
            if time.time() - (self.progress.out_since or 0) < settings.HOST_TIMEOUT:
                raise Waiting(busy, is_patient=True)
            self.writer.log(f"It goes on without waiting any longer. {busy}")
        if verdict.leaves_volume and (kept := gates.handed_over(self.seen, self.name)):
            raise Waiting(kept)

    def _write(self, verdict: Verdict) -> None:
        objects, put = verdict.objects, self._put
        if verdict.action not in (KEEP, RELOAD):
            self.writer.record(self.name, is_starting=True)
        if verdict.leaves_volume:
            self.writer.record(self.name, has_joined=False, is_founder=False)
        self.step = "config"
        self._configure()
        self._prepare_claims(objects.claims)
        self.progress.keeps_pod = verdict.action == RELOAD
        put("statefulset", objects.stateful_set)
        self.progress.keeps_pod = False
        facts = digest(objects.facts)
        self.writer.note({ledger.FACTS + facts: objects.facts})
        self.writer.record(self.name, facts=facts, restart=self.goal.snapshot.restart)
        if not verdicts.has_service(self.seen, self.name, objects):
            put("service", objects.service)
            self.writer.record(self.name, service=differences.fingerprint(self.seen, [objects.service]))
        if verdict.action == RELOAD and servers.has_sql():
            propagation.nudge(self.writer, self.name)

    def _configure(self) -> None:
        """A pod is born in traffic, but cannot start without its ConfigMap. So a joining host gets that last."""
        config_map, pod = self.goal.config_map_of(self.host, self.seen), self.seen.pod(self.name)
        is_out = not is_going(pod) and label_of(pod, "ready") == "no"
        if is_out or membership.is_member(self.seen, self.name) or self.goal.installation.is_stopped:
            if not self.writer.put(config_map):
                raise Waiting(f"The old ConfigMap {name_of(config_map)} has not gone yet.")
        elif live := self.seen.find(config_map):
            self.writer.delete(live)

    def _prepare_claims(self, claims: list[Tree]) -> None:
        self.step = "volumes"
        for claim in claims:
            live, pod = self.seen.find(claim), self.seen.pod(self.name)
            is_spent = is_going(live) or at(live, "status", "phase") == "Lost"
            if live and is_spent and not membership.has_data(self.seen, self.name):
                self.writer.delete(live)
                if pod and at(pod, "spec", "nodeName"):  # a claim stays for as long as a placed pod uses it
                    self.writer.delete(pod)
                if self.seen.reread(CLAIM, name_of(claim)):
                    raise Waiting(f"The claim {name_of(claim)} has not gone yet.")
            self._put("volumes", claim)

    def _put(self, step: str, desired: Tree) -> None:
        self.step = step
        if not self.writer.put(desired):
            raise Waiting(f"The old {desired['kind']} {name_of(desired)} has not gone yet.")

    def _stop(self) -> None:
        self.step = "start"
        if self.seen.pod(self.name):
            raise Waiting("Its pod has not stopped yet.")

    def _start(self) -> None:
        self.step = "start"
        self._route()
        self._configure()
        pod = self.seen.pod(self.name)
        if not self.seen.get(STATEFUL_SET, self.name):
            self.step = "statefulset"
            raise Waiting("Its StatefulSet is gone.")
        if not (pod and self.seen.is_observed(self.name)):
            raise Waiting("Kubernetes has not made its pod yet. The StatefulSet's events may say why.")
        # Kubernetes replaces no pod that is not ready, and may take five minutes to check a volume again.
        is_held = volume_check.is_holding(pod) and not membership.record_of(self.seen, self.name).has_joined
        if is_held or self.seen.is_outdated(self.name):
            self.writer.delete(pod)
            self._configure()
            raise Waiting("Its old pod is stopping.")
        if not is_ready(pod):
            raise Waiting("Its old pod is stopping." if is_going(pod) else health.of(pod).reason)

    def _join(self) -> None:
        has_joined = membership.has_data(self.seen, self.name)
        try:
            if not has_joined:
                self._copy_schema()
            self.step = "replicate"
            server = servers.of(self.seen, self.name)
            if server and (lag := server.is_caught_up(self.policy.max_lag_seconds)):
                if has_joined and not gates.serving(self.seen, self.siblings):  # late data beats none
                    self.writer.bring_back(self.name)
                raise Waiting(lag, is_patient=not server.vitals().read_only_tables)
        except SqlFailed as failure:
            raise Waiting(str(failure)) from failure
        self.step = "include"
        volume = membership.volume_of(self.goal.installation, self.host, self.seen)
        self.writer.record(self.name, has_joined=True, is_founder=False, volume=volume, is_out=False, is_starting=False)
        self._configure()
        self._route()

    def _copy_schema(self) -> None:
        self.step = "schema"
        if not (target := servers.of(self.seen, self.name)):
            return
        cluster = self.goal.installation.cluster_of(self.host)
        found = donors.of(self.seen, self.host, self.siblings)
        if found.awaited:
            raise Waiting(f"No host that has the schema is ready, such as {found.awaited}.")
        siblings, others = (servers.among(self.seen, names) for names in (found.siblings, found.others))
        if missing := schema.copy(
            target,
            self.host.service.service,
            self.host.shard,
            siblings,
            others,
            replica_policy=cluster.replica_schema,
            shard_policy=cluster.shard_schema,
            drops_stale=self.policy.drops_lost
            or any(each.stateful_set == self.name for each in self.seen.ledger.drops),
            log=self.writer.log,
            check=self.writer.check,
            require_rows=partial(self._require_rows, target),
        ):
            raise Waiting(missing, is_patient=True)

    def _require_rows(self, server: Server) -> None:
        if lag := server.is_caught_up(self.policy.max_lag_seconds):
            raise Waiting(lag, is_patient=not server.vitals().read_only_tables)

    def _route(self) -> None:
        self.writer.route(self.name, in_traffic=membership.may_serve(self.seen, self.name))


def settle(goal: Goal, writer: Writer, host: Host) -> None:
    """Notes that the host is as wanted, so that later looks need no dry run."""
    seen, name = writer.seen, host.stateful_set
    objects, record = goal.of(host, seen), membership.record_of(seen, name)
    volume = record.volume or (membership.volume_of(goal.installation, host, seen) if record.has_joined else "")
    if goal.installation.is_stopped and not seen.pod(name):
        writer.record(name, is_out=False, is_starting=False)
    writer.record(name, volume=volume, settled=verdicts.fingerprint(seen, objects))

"""Takes one host as far as it can go without waiting. It runs in a thread, and can be repeated from any point."""

import time
from dataclasses import dataclass, replace
from functools import partial

from django.conf import settings

from project.common.errors import Problem
from project.common.trees import Tree, at, digest
from project.kube import health
from releases_app.hosts.clickhouse import schema
from releases_app.hosts.clickhouse.server import Server, SqlFailed
from releases_app.hosts.manifest.model import Host
from releases_app.hosts.objects import volume_check
from releases_app.hosts.rollout import (
    donors,
    gates,
    ledger,
    membership,
    planning,
    propagation,
    scene,
    servers,
    verdicts,
)
from releases_app.hosts.rollout.scene import CLAIM, STATEFUL_SET
from releases_app.hosts.rollout.verdicts import KEEP, RELOAD, Verdict
from releases_app.hosts.rollout.wanted import Wanted
from releases_app.hosts.rollout.writing import Writer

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
    wanted: Wanted
    writer: Writer
    host: Host
    progress: Tree  # `step`, `reason`, `since` and `out_since`; kept between calls
    is_heard: bool  # all servers have loaded the shared configuration as it stood before this call
    drops_stale: bool

    def __post_init__(self) -> None:
        self.seen, self.name = self.writer.seen, self.host.stateful_set
        self.policy = self.wanted.installation.policy
        self.siblings = planning.siblings(self.wanted, self.seen, self.name)
        self.step = ""

    def advance(self) -> bool:
        """True once the host is done."""
        try:
            self._run()
        except Waiting as waiting:
            if self.progress.get("step") != self.step or waiting.is_patient:
                self.progress["since"] = time.time()
            self.progress.update(step=self.step, reason=str(waiting))
            if time.time() - self.progress["since"] > settings.HOST_TIMEOUT:
                raise Problem(f"Gave up after {settings.HOST_TIMEOUT:g} s. {waiting}") from None
            return False
        return True

    def _run(self) -> None:
        if self.progress.get("step") not in _AFTER_WRITING or membership.loss(self.seen, self.name):
            verdict = verdicts.judge(self.wanted, self.seen, self.host)
            if self.progress.get("keeps_pod"):  # its StatefulSet is being made anew, for a larger claim template
                verdict = replace(verdict, action=RELOAD, replaces_pod=False, leaves_volume=False)
            self._leave(verdict)
            self._write(verdict)
            if verdict.action in (KEEP, RELOAD):
                settle(self.wanted, self.writer, self.host)
                return
        if self.wanted.installation.is_stopped:
            self._stop()
        else:
            self._start()
            self._join()
        settle(self.wanted, self.writer, self.host)

    def _leave(self, verdict: Verdict) -> None:
        if membership.loss(self.seen, self.name):
            self.writer.record(self.name, has_joined=False, is_founder=False)
        is_in_use = scene.is_ready(self.seen.pod(self.name)) and membership.is_member(self.seen, self.name)
        if self.wanted.installation.is_stopped or not (verdict.replaces_pod and self.siblings):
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
            self.progress.pop("out_since", None)
            self.writer.record(self.name, is_out=False)
            self._route()
            raise Waiting(missing)

    def _exclude(self) -> None:
        self.step = "exclude"
        is_new = not membership.record_of(self.seen, self.name).is_out or self.seen.is_serving(self.name)
        self.writer.record(self.name, is_out=True)
        self._route()
        if is_new or "out_since" not in self.progress:
            self.progress["out_since"] = time.time()
        if not (servers.has_sql() and self.policy.excludes):
            return
        # Clients keep addresses for a while, and nothing tells when they have let go.
        overdue = time.time() - self.progress["out_since"] - self.policy.propagation_seconds
        if is_new or overdue < (0 if self.is_heard else HEARING_SECONDS):
            raise Waiting("Clients and the other servers are turning away from it.", is_patient=True)

    def _drain(self, verdict: Verdict) -> None:
        self.step = "drain"
        if self.policy.drains and (busy := gates.idle(self.seen, self.name)):
            if time.time() - self.progress["out_since"] < settings.HOST_TIMEOUT:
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
        self.progress["keeps_pod"] = verdict.action == RELOAD
        put("statefulset", objects.stateful_set)
        del self.progress["keeps_pod"]
        facts = digest(objects.facts)
        self.writer.note({ledger.FACTS + facts: objects.facts})
        self.writer.record(self.name, facts=facts, restart=self.wanted.snapshot.restart)
        put("service", objects.service)
        if verdict.action == RELOAD and servers.has_sql():
            propagation.nudge(self.writer, self.name)

    def _configure(self) -> None:
        """A pod is born in traffic, but cannot start without its ConfigMap. So a joining host gets that last."""
        config_map, pod = self.wanted.config_map_of(self.host, self.seen), self.seen.pod(self.name)
        is_out = not scene.is_going(pod) and scene.label_of(pod, "ready") == "no"
        if is_out or membership.is_member(self.seen, self.name) or self.wanted.installation.is_stopped:
            if not self.writer.put(config_map):
                raise Waiting(f"The old ConfigMap {scene.name_of(config_map)} has not gone yet.")
        elif live := self.seen.find(config_map):
            self.writer.delete(live)

    def _prepare_claims(self, claims: list[Tree]) -> None:
        self.step = "volumes"
        for claim in claims:
            live, pod = self.seen.find(claim), self.seen.pod(self.name)
            is_spent = scene.is_going(live) or at(live, "status", "phase") == "Lost"
            if live and is_spent and not membership.has_data(self.seen, self.name):
                self.writer.delete(live)
                if pod and at(pod, "spec", "nodeName"):  # a claim stays for as long as a placed pod uses it
                    self.writer.delete(pod)
                if self.writer.reread(CLAIM, scene.name_of(claim)):
                    raise Waiting(f"The claim {scene.name_of(claim)} has not gone yet.")
            self._put("volumes", claim)

    def _put(self, step: str, wanted: Tree) -> None:
        self.step = step
        if not self.writer.put(wanted):
            raise Waiting(f"The old {wanted['kind']} {scene.name_of(wanted)} has not gone yet.")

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
        if not scene.is_ready(pod):
            raise Waiting("Its old pod is stopping." if scene.is_going(pod) else health.of(pod).reason)

    def _join(self) -> None:
        has_joined = membership.has_data(self.seen, self.name)
        try:
            if not has_joined:
                self._copy_schema()
            self.step = "replicate"
            if (server := servers.of(self.seen, self.name)) and (
                lag := server.is_caught_up(self.policy.max_lag_seconds)
            ):
                if has_joined and not gates.serving(self.seen, self.siblings):  # late data beats none
                    self.writer.record(self.name, is_out=False)
                    self._route()
                raise Waiting(lag, is_patient=not server.vitals().read_only_tables)
        except SqlFailed as failure:
            raise Waiting(str(failure)) from failure
        self.step = "include"
        volume = membership.volume_of(self.wanted.installation, self.host, self.seen)
        self.writer.record(self.name, has_joined=True, is_founder=False, volume=volume, is_out=False, is_starting=False)
        self._configure()
        self._route()

    def _copy_schema(self) -> None:
        self.step = "schema"
        if not (target := servers.of(self.seen, self.name)):
            return
        cluster = self.wanted.installation.cluster_of(self.host)
        found = donors.of(self.seen, self.host, self.siblings)
        if found.awaited:
            raise Waiting(f"No host that has the schema is ready, such as {found.awaited}.")
        siblings, others = (servers.among(self.seen, names) for names in (found.siblings, found.others))
        if missing := (siblings or others) and schema.copy(
            target,
            self.host.service.service,
            self.host.shard,
            siblings,
            others,
            replica_policy=cluster.replica_schema,
            shard_policy=cluster.shard_schema,
            drops_stale=self.drops_stale,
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


def settle(wanted: Wanted, writer: Writer, host: Host) -> None:
    """Notes that the host is as wanted, so that later looks need no dry run."""
    seen, name = writer.seen, host.stateful_set
    objects, record = wanted.of(host, seen), membership.record_of(seen, name)
    volume = record.volume or (membership.volume_of(wanted.installation, host, seen) if record.has_joined else "")
    if wanted.installation.is_stopped and not seen.pod(name):
        writer.record(name, is_out=False, is_starting=False)
    writer.record(name, volume=volume, settled=verdicts.fingerprint(seen, objects))

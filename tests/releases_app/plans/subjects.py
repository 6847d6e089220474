"""What a history changes: a release or a module. Each picks its next request, and follows it to the end."""

import json
from dataclasses import dataclass, field, replace

from tests.releases_app.releases.support import RELEASES, archive_of
from tests.support.waiting import eventually

PATIENCE = 120


@dataclass(frozen=True)
class Request:
    verb: str
    path: str
    body: dict = field(default_factory=dict)
    upcoming: list = field(default_factory=list)  # the objects that it should render
    options: tuple = ()  # the fields with which it can get past a refusal

    def naming(self, plan):
        """The body that leaves all to a plan. An install's path does not say which release it means."""
        return {"plan": plan["id"]} | {key: self.body[key] for key in ("namespace", "name") if key in self.body}

    def but(self, **fields):
        return replace(self, body=self.body | fields)


class Release:
    def __init__(self, api, chart, namespace):
        self.api, self.namespace, self.name = api, namespace, chart.name
        self.path = f"{RELEASES}/{namespace}/{self.name}"
        self.charts = {}
        self._is_from_cli = False
        self._upload(chart)

    def install_with_cli(self, random, cluster, folder):
        """With Helm 3, so that Helm 4 goes on applying it client-side."""
        (chart,) = self.charts.values()
        archive = folder / f"{self.name}.tgz"
        archive.write_bytes(archive_of(chart.files(), f"{self.name}/"))
        values = json.dumps(chart.first_values(random), ensure_ascii=False)
        options = ["--namespace", self.namespace, "--values=-", "--no-hooks"]
        cluster.helm("install", self.name, archive, *options, major=3, input=values)
        self.api.wait_for(self.path, revision=1, status="deployed")
        self._is_from_cli = True
        return f"helm3 install with {values}"

    def next_request(self, random, snapshot, is_last):
        deployed = [each for each in snapshot.revisions if each.status in ("deployed", "superseded")]
        if snapshot.status in (None, "uninstalled"):
            return self._rollback(random, snapshot) if deployed and random.random() < 0.5 else self._install(random)
        verbs = ["values"] * 5 + ["chart"] * 4 + ["uninstall"] * (not self._is_from_cli)
        verbs += ["rollback"] * 3 * bool(deployed and len(snapshot.revisions) > 1)
        verbs += ["repair"] * 2 * (snapshot.status == "deployed")
        verb = "uninstall" if is_last or not deployed else random.choice(verbs)
        if verb == "uninstall":
            return Request(verb, f"{self.path}/uninstall", {"keep_history": not is_last and random.random() < 0.5})
        if verb == "repair":
            return Request(verb, f"{self.path}/repair")
        if verb == "rollback":
            return self._rollback(random, snapshot)
        return self._upgrade(random, verb, deployed[-1], may_omit_chart=snapshot.status == "deployed")

    def follow(self, operation):
        """The operation once it has finished, or the one that needs approval."""

        def settled():
            current = self.api.get(f"/operations/{operation['id']}/wait", timeout=10)
            assert current["settled"], current
            return current

        return eventually(settled, PATIENCE)

    def after(self, request, has_succeeded):
        """A release stays as the change left it."""

    def close(self):
        """It goes with its namespace."""

    def _upload(self, chart):
        headers = {"Content-Type": "application/gzip"}
        archive = archive_of(chart.files(), f"{self.name}/")
        answer = self.api.http.post("/charts/uploads", content=archive, headers=headers)
        assert answer.is_success, answer.text
        self.charts[chart.version] = chart
        return chart

    def _install(self, random):
        chart = random.choice([*self.charts.values()])
        values = chart.first_values(random)
        body = {"namespace": self.namespace, "name": self.name, "values": values, **self._naming(chart)}
        return Request("install", RELEASES, body | _switches(random), chart.rendered(values), _ALL_OPTIONS)

    def _upgrade(self, random, verb, base, may_omit_chart):
        chart = self.charts[base.version]
        if verb == "chart":
            chart = self._upload(chart.successor(random, len(self.charts)))
        edited = chart.edited_values(random, base.values) if random.random() < 0.85 else {}
        values = base.values | edited
        body = {"values": edited, "reuse_values": True} if edited and random.random() < 0.3 else {"values": values}
        if verb == "chart" or self._is_from_cli or not may_omit_chart or random.random() < 0.5:
            body |= self._naming(chart)
        body |= _switches(random)
        return Request(f"upgrade {verb}", f"{self.path}/upgrade", body, chart.rendered(values), _ALL_OPTIONS)

    def _rollback(self, random, snapshot):
        earlier = snapshot.revisions if snapshot.status == "uninstalled" else snapshot.revisions[:-1]
        target = random.choice([each for each in earlier if each.status != "failed"] or earlier)
        body, upcoming = {"revision": target.number, "wait": False}, [*target.manifest.values()]
        return Request("rollback", f"{self.path}/rollback", body, upcoming, ("force_conflicts", "accept_refusals"))

    def _naming(self, chart):
        return {"chart": f"uploads/{self.name}", "version": chart.version}


_ALL_OPTIONS = ("force_conflicts", "take_ownership", "accept_refusals")


def _switches(random):
    chances = {"no_hooks": 0.1, "force_conflicts": 0.1, "take_ownership": 0.05}
    body = {name: True for name, chance in chances.items() if random.random() < chance}
    body |= {"crds": random.choice(["update", "create", "skip"])} if random.random() < 0.25 else {}
    return body | ({"wait": False} if random.random() < 0.9 else {})


def _rests(operation):
    return operation["finished_at"] or (operation["failures"] and operation["state"] == "waiting")


class Module:
    """It needs its server's modules to itself, since enabling one runs the others."""

    def __init__(self, api, chart, namespace, cluster):
        self.api, self.chart, self.namespace, self.name = api, chart, namespace, chart.name
        self.path, self._cluster = f"/modules/{self.name}", cluster
        self._values = None  # the last good settings, while it is enabled
        eventually(lambda: api.http.get(self.path).is_success and not self._unfinished(), PATIENCE)

    def next_request(self, random, snapshot, is_last):
        if self._values is None:
            values = self.chart.first_values(random)
            body = {"values": values, "enabled": True}
            return Request("enable", f"{self.path}/settings", body, self.chart.rendered(values))
        verb = "disable" if is_last else random.choice(["settings"] * 7 + ["run"] * 3 + ["disable"])
        if verb != "settings":
            return Request(verb, f"{self.path}/{verb}")
        values = self._values | self.chart.edited_values(random, self._values)
        return Request(verb, f"{self.path}/settings", {"values": values}, self.chart.rendered(values))

    def follow(self, operation):
        """The work is done by further operations, and one that fails is tried again for ever."""

        def settled():
            current = self.api.get(f"/operations/{operation['id']}")
            unfinished = self._unfinished()
            if waiting := [each for each in unfinished if each["needs_approval"]]:
                return waiting[0]
            if all(map(_rests, (current, *unfinished))):
                return current
            raise AssertionError([(each["title"], each["state"], each["error"]) for each in (current, *unfinished)])

        return eventually(settled, PATIENCE)

    def after(self, request, has_succeeded):
        """Leaves nothing that would run by itself during the next change."""
        if has_succeeded and not self._unfinished():
            self._values = None if request.verb == "disable" else request.body.get("values", self._values)
        elif not (self._values and self._force({"values": self._values, "enabled": True})):
            self.close()

    def close(self):
        self._values = None
        if self.api.get(f"{self.path}/settings")["enabled"] or self._unfinished():
            # Helm 3 fails on a hook that is left over, or that it creates twice.
            hooks = [f"{kind}/{self.name}-hook" for kind in ("ConfigMap", "PersistentVolumeClaim")]
            self._cluster.kubectl("delete", *hooks, "--ignore-not-found", "--namespace", self.namespace)
            if not self._force({"enabled": False, "accept_refusals": hooks}):
                eventually(lambda: not self._unfinished(), PATIENCE)

    def _force(self, body):
        answer = self.api.http.post(f"{self.path}/settings", json=body)
        if not answer.is_success:
            return False
        while (current := self.follow(answer.json()))["needs_approval"]:
            self.api.post(f"/operations/{current['id']}/approve", wait=current["wait_id"])
        return current["state"] == "succeeded" and not self._unfinished()

    def _unfinished(self):
        newest = self.api.get("/operations", limit=40)["items"]
        return [each for each in newest if not each["finished_at"] and not each["kind"].startswith("release.")]

"""One history: changes to one subject, each previewed, applied and judged."""

import json
import re
import traceback
from dataclasses import dataclass, field
from random import Random
from textwrap import indent

from tests.releases_app.plans import judge, snapshots
from tests.releases_app.plans.charts import Chart
from tests.releases_app.plans.edits import Editor
from tests.releases_app.plans.judge import Difference

# In this order, two that run side by side seldom want the same server's modules.
SUBJECTS = [("release", 3), ("module", 4), ("adopted", 4), ("module", 3), ("release", 4)]
REMEDIES = {"conflict": "force_conflicts", "ownership": "take_ownership"}


@dataclass(frozen=True)
class History:
    seed: int
    number: int
    length: int

    @property
    def name(self):
        return f"gen{self.number:03}"

    @property
    def subject(self):
        return SUBJECTS[self.number % len(SUBJECTS)][0]

    @property
    def major(self):
        return SUBJECTS[self.number % len(SUBJECTS)][1]

    @property
    def chart(self):
        return Chart.generate(self.random("chart"), self.name)

    def random(self, purpose):
        """One for each purpose, so that a step's choices do not shift with what earlier ones drew."""
        return Random(f"{self.seed}/{self.number}/{purpose}")


@dataclass
class Step:
    history: History
    number: int
    verb: str = "set-up"
    story: list = field(default_factory=list)
    plans: list = field(default_factory=list)  # more than one if a refusal was got past
    differences: list = field(default_factory=list)
    has_succeeded: bool = False

    def __str__(self):
        history = self.history
        title = f"Seed {history.seed}, history {history.number}, step {self.number}"
        lines = [
            *self.story,
            *(f"DIFFERENCE {kind}: {indent(detail, '    ').lstrip()}" for kind, detail in self.differences),
        ]
        return f"{title}: {self.verb} ({history.subject}, Helm {history.major})\n" + indent("\n".join(lines), "  ")


class Player:
    def __init__(self, history, cluster, subject):
        self.history, self.cluster, self.subject, self.api = history, cluster, subject, subject.api
        self.editor = Editor(cluster, subject.namespace, subject.name)

    def steps(self, folder):
        """Goes on after a difference, but not once it has lost track of the subject."""
        step = Step(self.history, 0)
        try:
            if self.history.subject == "adopted":
                step.story.append(self.subject.install_with_cli(self.history.random("cli"), self.cluster, folder))
            self._look()
            yield step
            for number in range(1, self.history.length + 1):
                self._play(step := Step(self.history, number))
                yield step
        except Exception:
            step.differences.append(Difference("broke off", traceback.format_exc()))
            yield step

    def _look(self):
        self.now = snapshots.settled(self.cluster.api, self.subject.namespace, self.subject.name)
        return self.now

    def _play(self, step):
        random = self.history.random(step.number)
        request = self.subject.next_request(random, self.now, step.number == self.history.length)
        step.verb = request.verb
        count = random.choice([2, 3] if request.verb in ("repair", "run") else [0, 0, 1, 1, 2, 3])
        if edits := self.editor.edit(random, self.now, request.upcoming, count):
            step.story += edits
            self._look()
        attempt = request
        while attempt:
            attempt = self._attempt(step, random, attempt)
        self.subject.after(request, step.has_succeeded)
        if not step.has_succeeded:
            self._look()

    def _attempt(self, step, random, request):
        """Returns the request to try next, if a refusal has a remedy."""
        before, found = self.now, step.differences
        step.story.append(f"POST {request.path} {json.dumps(request.body)}")
        answer = self.api.http.post(request.path, json=request.body, params={"dry_run": True})
        has_crd = any(key.kind == snapshots.CRD and key.name.startswith("widgets.") for key in before.objects)
        if request.body.get("crds") == "skip" and not has_crd and "no matches for kind" in answer.text:
            return None  # Helm cannot render a resource whose CRD was left out, and says so
        if answer.status_code != 200:
            found.append(Difference("no plan", f"{answer.status_code} {answer.text}"))
            return None
        step.plans.append(plan := answer.json())
        step.story += _told(plan)
        found += judge.refusals(plan)
        named = random.random() < 0.5
        ended, waited = self._apply(step, request.path, request.naming(plan) if named else request.body)
        after = self._look()
        if plan["refusals"]:
            if ended["state"] == "succeeded":
                found.append(Difference("refused, yet succeeded", "the plan has refusals"))
                step.has_succeeded = True
                return None
            if changed := list(judge.untouched(before, after, "refused, yet changed")):
                found += changed
                return None
            return self._past_refusals(step, random, request, plan["refusals"])
        if ended["state"] != "succeeded":
            found.append(Difference("failed without a refusal", f"{ended['state']}: {ended['error']}"))
            return None
        step.has_succeeded = True
        found += judge.approval(plan, named=named, waited=waited)
        found += judge.outcome(plan, before, after)
        kept = self.api.get(f"/operations/{ended['id']}")["plan"].get("changes", [])
        if wrong := [each.detail.partition("\n")[0] for each in judge.listing(kept, before, after)]:
            found.append(Difference("wrong plan in the finished operation", "\n".join(wrong)))
        return None

    def _apply(self, step, path, body):
        """How it ended, and whether it waited for approval."""
        step.story.append("applied by naming the plan" if "plan" in body else "applied without a plan")
        answer = self.api.http.post(path, json=body)
        if answer.is_client_error:
            return {"state": "refused", "error": f"{answer.status_code} {answer.text}"}, False
        assert answer.status_code == 202, answer.text
        before, waits = self.now, 0
        while (current := self.subject.follow(answer.json()))["needs_approval"]:
            step.story.append(f"approved: {current['reason']}")
            step.differences += judge.untouched(before, self._look(), "changed before approval")
            waits += 1
            assert waits < 4, "It keeps asking for approval."
            self.api.post(f"/operations/{current['id']}/approve", wait=current["wait_id"])
        return current, bool(waits)

    def _past_refusals(self, step, random, request, refusals):
        reasons = {each["reason"] for each in refusals}
        remedies = {REMEDIES.get(reason) for reason in reasons} & set(request.options)
        if futile := remedies & request.body.keys():
            step.differences.append(Difference("refused despite its remedy", ", ".join(sorted(futile))))
        elif remedies:
            return request.but(**dict.fromkeys(sorted(remedies), True))
        elif reasons == {"invalid"} and "accept_refusals" in request.options and random.random() < 0.6:
            self._accept(step, request, refusals)
        return None

    def _accept(self, step, request, refusals):
        before, ids = self.now, [each["id"] for each in refusals]
        step.story.append(f"again, with accept_refusals {ids}")
        ended, _ = self._apply(step, request.path, request.body | {"accept_refusals": ids})
        after = self._look()
        # A CRD, or a resource that does not fit its CRD, may fail before Helm writes a revision.
        reaches_helm = not {each["kind"] for each in refusals} & {snapshots.CRD, "Widget"}
        # Client-side, Helm would drop an unknown field in silence, which is why that is refused.
        may_succeed = all(re.search("unknown field|has no field", each["message"]) for each in refusals)
        if ended["state"] == "succeeded":
            step.differences += [] if may_succeed else [Difference("untrue refusal", "Helm succeeded")]
        elif ended["state"] != "failed" or (reaches_helm and after.revisions == before.revisions):
            step.differences.append(Difference("accepted, yet not tried", ended["error"]))


def _told(plan):
    changes = ", ".join(f"{each['action']} {snapshots.Key.of(each)}" for each in plan["changes"])
    return [
        f"plan: {changes or 'no changes'}",
        *(f"loss: {snapshots.Key.of(each)}: {each['reason']}" for each in plan["losses"]),
        *(f"refusal ({each['reason']}): {each['kind']} {each['name']}: {each['message']}" for each in plan["refusals"]),
        *(f"unknown: {each}" for each in plan["unknowns"]),
    ]

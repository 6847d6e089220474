"""The judge accepts a true plan, and names what is wrong with each false one."""

import difflib

import pytest

from project.common import yaml
from project.common.trees import merge
from tests.releases_app.plans import judge
from tests.releases_app.plans.snapshots import CLAIM, CRD, Key, Revision, Snapshot


def thing(kind, name, uid="1", api_version="v1", **fields):
    return merge({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": uid}}, fields)


def config(**data):
    return thing("ConfigMap", "config", data=data)


def web(image="web:1", replicas=1, cpu="500m"):
    container = {"image": image, "resources": {"limits": {"cpu": cpu}}}
    return thing("Deployment", "web", spec={"replicas": replicas, "template": {"spec": {"containers": [container]}}})


def service(**port):
    return thing("Service", "web", spec={"clusterIP": "10.0.0.9", "ports": [{"port": 80, **port}]})


def secret(**data):
    return thing("Secret", "vault", data=data)


def definition(*fields, versions=("v1",)):
    schema = {"openAPIV3Schema": {"properties": {"spec": {"properties": {field: {} for field in fields}}}}}
    served = [{"name": name, "served": True, "schema": schema} for name in versions]
    return thing(CRD, "widgets.x.test", spec={"versions": served})


def widget(version="v1", **spec):
    metadata = {"managedFields": [{"apiVersion": "x.test/v1"}]}
    return thing("Widget", "mine", api_version=f"x.test/{version}", metadata=metadata, spec=spec)


def hook_claim(uid):
    return thing(CLAIM, "hook", uid, metadata={"annotations": {"helm.sh/hook": "pre-upgrade"}})


def written(obj):
    return {**obj, "metadata": {"name": obj["metadata"]["name"]}}


def cluster(*objects, rendered=()):
    keyed, manifest = (
        {Key.of_object(each, "shop"): each for each in side} for side in (objects, map(written, rendered))
    )
    return Snapshot(keyed, (Revision(1, "deployed", manifest=manifest),))


def entry(obj, action="delete", diff="", restarts=False):
    return {**Key.of_object(obj, "shop")._asdict(), "action": action, "diff": diff, "restarts": restarts}


def diff_of(*sides):
    old, new = (yaml.dump(written(side), sort_keys=True).split("\n")[:-1] if side else [] for side in sides)
    return "\n".join(list(difflib.unified_diff(old, new, lineterm=""))[2:])


def update(old, new, restarts=False):
    return entry(new, "update", diff_of(old, new), restarts)


def create(obj):
    return entry(obj, "create", diff_of(None, obj))


def plan(*changes, losses=()):
    return {"changes": changes, "losses": [entry(each) for each in losses]}


ONE, TWO, ODD = config(a="1"), config(a="2"), config(a="🚀\r\n---\u2028", on="--- a\n+++ b\n")
DATA, OF_SET = thing(CLAIM, "claim"), thing(CLAIM, "data-db-1")
A, B, C = (f"<secret:{digit * 10}>" for digit in "abc")
WIDE, NARROW, MOVED = definition("size", "color"), definition("size"), definition("size", versions=["v2"])

# Before, after, a true plan, and false ones by the difference that each must give.
CASES = {
    "update": (
        cluster(ONE),
        cluster(ODD),
        plan(update(ONE, ODD)),
        [
            ("unlisted change", plan()),
            ("wrong action", plan(create(ODD))),
            ("wrong update diff", plan(update(ONE, TWO))),
            ("wrong update diff", plan(entry(ONE, "update"))),
            ("diff does not apply", plan(update(TWO, ODD))),
            ("diff does not apply", plan(entry(ONE, "update", "@@ Too long to compare @@"))),
            ("listed twice", plan(update(ONE, ODD), update(ONE, ODD))),
        ],
    ),
    "only bookkeeping changes": (
        cluster(ONE),
        cluster(merge(ONE, {"status": {"seen": True}, "metadata": {"resourceVersion": "9"}})),
        plan(),
        [("change that did not happen", plan(update(ONE, TWO)))],
    ),
    "new pods": (
        cluster(web()),
        cluster(web("web:2")),
        plan(update(web(), web("web:2"), restarts=True)),
        [("wrong restart", plan(update(web(), web("web:2"))))],
    ),
    "scaling": (
        cluster(web()),
        cluster(web(replicas=2)),
        plan(update(web(), web(replicas=2))),
        [("wrong restart", plan(update(web(), web(replicas=2), restarts=True)))],
    ),
    "create": (
        cluster(),
        cluster(merge(web(), {"spec": {"defaulted": 1}}), rendered=[web(cpu=0.5)]),
        plan(create(web(cpu=0.5))),
        [
            ("wrong create diff", plan(create(web(cpu=0.6)))),
            ("wrong create diff", plan(create(thing("Deployment", "web")))),
            ("wrong create diff", plan(create(merge(web(), {"spec": {"paused": True}})))),
            ("diff does not apply", plan(entry(web(), "create"))),
        ],
    ),
    "a node port is allocated": (
        cluster(service()),
        cluster(service(name="http", nodePort=30001)),
        plan(update(service(), service(name="http", nodePort=30999))),
        [("wrong update diff", plan(update(service(), service(nodePort=30001))))],
    ),
    "a node port stays": (
        cluster(service(nodePort=30001)),
        cluster(service(name="http", nodePort=30001)),
        plan(update(service(nodePort=30001), service(name="http", nodePort=30001))),
        [("wrong update diff", plan(update(service(nodePort=30001), service(name="http"))))],
    ),
    "secret": (
        cluster(secret(a="YQ==", b="Yg==")),
        cluster(secret(a="YQ==", b="Yw==")),
        plan(update(secret(a=A, b=B), secret(a=A, b=C))),
        [
            ("wrong update diff", plan(update(secret(a=A, b=B), secret(a=C, b=B)))),
            ("diff does not apply", plan(update(secret(a="YQ==", b="Yg=="), secret(a="YQ==", b="Yw==")))),
        ],
    ),
    "a claim is kept": (
        cluster(DATA, rendered=[DATA]),
        cluster(DATA),
        plan(entry(DATA, "keep")),
        [
            ("unlisted change", plan()),
            ("wrong action", plan(entry(DATA))),
            ("loss that did not happen", plan(entry(DATA, "keep"), losses=[DATA])),
        ],
    ),
    "a claim goes": (
        cluster(DATA, rendered=[DATA]),
        cluster(),
        plan(entry(DATA), losses=[DATA]),
        [("unlisted loss", plan(entry(DATA))), ("wrong action", plan(entry(DATA, "keep"), losses=[DATA]))],
    ),
    "a StatefulSet's claims come and go": (
        cluster(OF_SET),
        cluster(thing(CLAIM, "data-db-2")),
        plan(entry(OF_SET), losses=[OF_SET]),
        [("unlisted change", plan(losses=[OF_SET])), ("unlisted loss", plan(entry(OF_SET)))],
    ),
    "a hook's claim is replaced": (
        cluster(hook_claim("1")),
        cluster(hook_claim("2")),
        plan(losses=[hook_claim("1")]),
        [("unlisted loss", plan())],
    ),
    "a hook's claim is at risk": (
        cluster(hook_claim("1")),
        cluster(hook_claim("1")),
        plan(losses=[hook_claim("1")]),
        [("change that did not happen", plan(entry(hook_claim("1"))))],
    ),
    "a CRD goes": (
        cluster(WIDE, widget(size="s")),
        cluster(),
        plan(entry(WIDE), losses=[WIDE]),
        [("unlisted loss", plan(entry(WIDE)))],
    ),
    "a field in use goes": (
        cluster(WIDE, widget(size="s", color="red")),
        cluster(NARROW, widget(size="s")),
        plan(update(WIDE, NARROW), losses=[WIDE]),
        [("unlisted loss", plan(update(WIDE, NARROW)))],
    ),
    "an unused field goes": (
        cluster(WIDE, widget(size="s")),
        cluster(NARROW, widget(size="s")),
        plan(update(WIDE, NARROW)),
        [("unlisted change", plan())],
    ),
    "a version goes": (
        cluster(NARROW, widget(size="s")),
        cluster(MOVED, widget("v2", size="s")),
        plan(update(NARROW, MOVED), losses=[NARROW]),
        [("unlisted loss", plan(update(NARROW, MOVED)))],
    ),
}


def kinds(differences):
    return {each.kind for each in differences}


@pytest.mark.parametrize("case", CASES)
def test_only_the_true_plan_passes(case):
    before, after, true, false = CASES[case]

    assert list(judge.outcome(true, before, after)) == []
    assert [kinds(judge.outcome(each, before, after)) for _, each in false] == [{kind} for kind, _ in false]


@pytest.mark.parametrize(
    ("losses", "named", "waited", "expected"),
    [
        ([DATA], False, True, set()),
        ([DATA], True, False, set()),
        ([], False, False, set()),
        ([DATA], False, False, {"loss without approval"}),
        ([DATA], True, True, {"needless wait"}),
        ([], False, True, {"needless wait"}),
    ],
)
def test_only_a_loss_that_nobody_saw_waits(losses, named, waited, expected):
    assert kinds(judge.approval(plan(losses=losses), named=named, waited=waited)) == expected


@pytest.mark.parametrize(
    "after",
    [
        cluster(TWO),
        cluster(),
        cluster(ONE, hook_claim("1")),
        Snapshot(cluster(ONE).objects, (Revision(1, "deployed"), Revision(2, "failed"))),
    ],
    ids=["updated", "deleted", "a hook ran", "a revision was added"],
)
def test_a_refused_change_leaves_no_trace(after):
    assert not kinds(judge.untouched(cluster(ONE), cluster(ONE), "changed"))
    assert kinds(judge.untouched(cluster(ONE), after, "changed")) == {"changed"}


@pytest.mark.parametrize("fault", [{"id": ""}, {"reason": "odd"}, {"message": ""}])
def test_a_refusal_can_be_named_and_understood(fault):
    sound = {"id": "1", "reason": "helm", "message": "It exists."}

    assert not kinds(judge.refusals({"refusals": [sound]}))
    assert kinds(judge.refusals({"refusals": [sound | fault]})) == {"malformed refusal"}

import pytest

from project.common.errors import Invalid
from releases_app.charts import ordering
from releases_app.helm.api_lifecycle import Served
from releases_app.helm.manifests import Rendered
from releases_app.preflight.findings import RECORD, KubeVersion, Move, Platform

BUDGET, POLICY = "PodDisruptionBudget", "PodSecurityPolicy"
OF_1_20 = {"v1", "v1/Pod", "policy/v1beta1", f"policy/v1beta1/{BUDGET}", f"policy/v1beta1/{POLICY}", "down.io/v1"}
OF_1_20 |= {"node.k8s.io/v1alpha1", "node.k8s.io/v1alpha1/RuntimeClass"}


def move(now, then):
    running = KubeVersion.parse(now)
    today = Platform(running, Served.of(OF_1_20).after(20, running.minor))
    return Move(today, today.upgraded_to(KubeVersion.parse(then)))


def item(api_version, kind, **fields):
    return Rendered({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, **fields}, "shop", "")


@pytest.mark.parametrize(
    ("now", "asked", "reported"),
    [
        ("v1.34.3", " 1.36\n", "v1.36.0"),
        ("v1.34.3", "1.34", "v1.34.3"),
        ("v1.30.4-eks-a737599", "v1.31.2", "v1.31.2-eks-a737599"),
        ("v1.30.4+k3s1", "1.31", "v1.31.0+k3s1"),
        ("v1.30.4-gke.1348000", "1.31.1-gke.7", "v1.31.1-gke.7"),
    ],
)
def test_the_version_is_the_one_that_the_cluster_would_report(now, asked, reported):
    assert move(now, asked).then.version.full == reported


@pytest.mark.parametrize("asked", ["", "36", "2.0", "1.x", "1.36.1.2", "1.036", "1.36.0-a..b", "1.33", "1.34.2"])
def test_a_bad_or_earlier_version_is_refused(asked):
    with pytest.raises(Invalid):
        move("v1.34.3", asked)


def test_capabilities_gain_and_lose_what_the_version_does():
    assert {"policy/v1beta1", f"policy/v1/{BUDGET}"} <= move("v1.20.0", "1.24").then.served.capabilities
    assert not any("policy/v1beta1" in each for each in move("v1.20.0", "1.25").then.served.capabilities)


def test_an_api_that_has_outlived_its_removal_is_not_counted_on():
    kept_alive, api = Served.of(OF_1_20), ("policy/v1beta1", POLICY)
    assert [kept_alive.after(25, then).lacks(api) for then in (25, 26)] == [False, True]


@pytest.mark.parametrize(
    ("now", "kind", "said", "fix", "is_broken_now"),
    [
        ("v1.24.0", BUDGET, "removes in 1.25", "a revision with `policy/v1` first", False),
        ("v1.20.0", BUDGET, "removes in 1.25", "does not serve `policy/v1` yet", False),
        ("v1.24.0", POLICY, "removes in 1.25", "a revision without it first", False),
        ("v1.25.0", POLICY, "removed in 1.25", "Repair the record: `quarterdeck ctl repair-record a/b/c`", True),
    ],
)
def test_the_fix_for_a_record_suits_what_the_cluster_serves_today(now, kind, said, fix, is_broken_now):
    [found] = move(now, "1.25").in_record([item("policy/v1beta1", kind), item("v1", "Pod")], RECORD, "a/b/c")
    assert (said in found.message, fix in found.fix, found.is_broken_now) == (True, True, is_broken_now)


@pytest.mark.parametrize(
    ("now", "constraint", "fix"),
    [
        ("v1.34.3", "", None),
        ("v1.34.3", ">= 1.20.0 < 1.37.0", None),
        ("v1.34.3", "1.30 - 1.35", "Widen"),
        ("v1.34.3", "any", "Widen"),
        ("v1.34.3+k3s1", ">=1.20.0", None),
        ("v1.34.3-eks-1", ">=1.20.0-0", None),
        ("v1.34.3-eks-1", ">=1.20.0", "Helm takes `-eks-1` for a pre-release"),
    ],
)
def test_a_constraint_is_read_as_helm_reads_it(now, constraint, fix):
    found = [each.fix for each in move(now, "1.36").in_constraint(constraint)]
    assert [text[: len(fix)] for text in found] == [fix] if fix else found == []


def test_a_kind_whose_crd_the_chart_brings_is_no_finding():
    spec = {"group": "a.io", "names": {"kind": "Widget"}, "versions": [{"name": "v1", "served": True}]}
    objects = [item("v1", "CustomResourceDefinition", spec=spec), item("a.io/v1", "Widget"), item("a.io/v2", "Widget")]
    found = move("v1.24.0", "1.25").in_rendering(objects)
    assert [each.api_version for each in found if each.kind == "Widget"] == ["a.io/v2"]


def test_what_cannot_be_told_is_neither_broken_nor_fine():
    objects, going = (
        [item("down.io/v1", "Widget"), item("node.k8s.io/v1alpha1", "RuntimeClass")],
        move("v1.20.0", "1.21"),
    )
    assert (list(going.in_rendering(objects)), len(list(going.doubts(objects))), going.gaps) == ([], 2, [])
    assert "Of 1.99 it knows only" in move("v1.20.0", "1.99").gaps[0]


def test_few_newer_charts_are_tried_and_the_nearest_first():
    versions = ["0.9.0", "1.2.0", "1.2.1", "1.2.5", "1.9.0", "3.0.0", "3.1.0", "4.0.0", "7.0.0", "8.0.0-rc.1"]
    assert ordering.stepping_stones(versions, "1.2.0") == ["1.2.5", "1.9.0", "3.1.0", "7.0.0"]
    assert ordering.stepping_stones(versions, "7.0.0") == []

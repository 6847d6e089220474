"""Which network policies a change makes. None may shut anyone out of a pod that is open."""

import pytest

from project.kube.client import KubeClient
from releases_app.dogus.desired import network
from releases_app.dogus.desired.ecosystem import Ecosystem
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import network_policies
from releases_app.dogus.observed.namespace import Namespace
from tests.releases_app.dogus.parts import parsed
from tests.releases_app.dogus.stand_ins import admitted
from tests.support import dogus

DB, SHOP = ({"app": "ces", "dogu.name": name} for name in ("db", "shop"))
LOKI = {network.COMPONENT_LABEL: "loki"}
TO_DB, DENY = "shop-dependency-dogu-db", "shop-deny-all"


def resource(name, namespace="ces"):
    found = dogus.resource(dogus.descriptor(f"official/{name}"), namespace)
    found["metadata"]["uid"] = f"uid-{name}"
    return found


def policy(name, owner="", labels=None, types=("Ingress",), **selector):
    owners = [{"apiVersion": "k8s.cloudogu.com/v2", "kind": "Dogu", "name": owner, "uid": f"uid-{owner}"}] * bool(owner)
    metadata = {"name": name, "labels": {"dogu.name": owner, **(labels or {})}, "ownerReferences": owners}
    return {"metadata": metadata, "spec": {"podSelector": selector, "policyTypes": list(types)}}


def matching(operator, *values):
    return policy("theirs", matchExpressions=[{"key": "dogu.name", "operator": operator, "values": values}])


CLOSED_DB = policy("db-deny-all", "db", matchLabels={"dogu.name": "db"})
CLOSED_OTHER = policy("cas-deny-all", "cas", matchLabels={"dogu.name": "cas"})


def changes(policies, pods, closes=None, others=(), has_routes=False, **fields):
    target = parsed(**{"Dependencies": ["db", "nginx"], **fields})
    now = network.Network(policies, pods, others, closes)
    return network.changes(resource("shop"), target, now, has_routes=has_routes)


def names(policies):
    return [each["metadata"]["name"] for each in policies]


@pytest.mark.parametrize(
    ("policies", "pods", "closes", "made"),
    [
        pytest.param([], [DB], None, [], id="a namespace without policies stays open"),
        pytest.param([CLOSED_DB], [DB], None, [DENY, TO_DB], id="a new dogu after a takeover"),
        pytest.param([CLOSED_DB], [DB], False, [TO_DB], id="policies are turned off, and one is left"),
        pytest.param([CLOSED_DB], [DB, SHOP], True, [TO_DB], id="a dogu that runs is never closed"),
        pytest.param([CLOSED_OTHER], [DB], True, [DENY], id="nor is an open one that it needs"),
        pytest.param([], [], True, [DENY, TO_DB], id="its dependency is new too"),
        pytest.param([policy("everything")], [DB], None, [TO_DB], id="the namespace denies by default"),
        pytest.param([policy("everything")], [], None, [TO_DB], id="also to what is still to come"),
        pytest.param([policy("outwards", types=["Egress"])], [DB], None, [], id="only egress is limited"),
        pytest.param([matching("In", "db")], [DB], None, [TO_DB], id="In"),
        pytest.param([matching("NotIn", "db")], [DB], None, [], id="NotIn"),
        pytest.param([matching("Exists")], [DB], None, [TO_DB], id="Exists"),
        pytest.param([matching("DoesNotExist")], [DB], None, [], id="DoesNotExist"),
        pytest.param([policy("a", matchLabels=DB)], [DB, {"dogu.name": "db"}], None, [], id="one pod is open"),
        pytest.param([CLOSED_DB, policy(TO_DB)], [DB, SHOP], True, [], id="what exists is left alone"),
    ],
)
def test_a_policy_is_made_only_where_it_cuts_nothing_off(policies, pods, closes, made):
    assert names(changes(policies, pods, closes).made) == made


def test_a_new_closed_dogu_admits_the_gateways_and_dogus_that_could_use_it_all_along():
    others = [
        (resource("wiki"), parsed(Name="official/wiki", OptionalDependencies=["shop"])),
        (resource("blog"), parsed()),
    ]
    made = changes([], [DB, {"dogu.name": "nginx-ingress"}], True, others, has_routes=True).made

    assert admitted(made, "shop") == {"wiki", "k8s-ces-gateway", "nginx-ingress"}
    assert names(network.owned_by(resource("wiki"), made)) == ["wiki-dependency-dogu-shop"]
    assert changes([], [DB, SHOP], True, others, has_routes=True).made == []


@pytest.mark.parametrize(("guard", "made"), [(LOKI, ["shop-dependency-component-loki"]), (DB, [])])
def test_a_closed_component_admits_the_dogu(guard, made):
    found = changes([policy("a", matchLabels=guard)], [LOKI], Dependencies=[{"type": "component", "name": "loki"}])
    assert names(found.made) == made


def test_only_its_own_policies_for_needs_that_it_has_dropped_are_deleted():
    present = [
        policy(f"{owner}-{need}", owner, {network.DEPENDENCY_LABEL: need}, matchLabels={"dogu.name": need})
        for owner in ("shop", "wiki", "")
        for need in ("db", "ldap", "nginx", "nginx-static", "")
    ]
    assert names(changes(present, [DB, SHOP]).spent) == ["shop-ldap"]


def planned(client: KubeClient, namespace):
    spec = Spec(resource("shop", namespace))
    scene = Namespace(namespace, {"shop": spec}, {}, {}, {})
    now = network_policies.read(client, scene, Ecosystem(closes_dogus=True))
    return network.changes(spec.resource, parsed(), now, has_routes=False)


def test_without_the_right_to_read_policies_none_is_made_and_the_plan_says_why(cluster, namespace):
    assert names(planned(cluster.api, namespace).made) == [DENY]

    found = planned(cluster.api.restricted(as_user="nobody"), namespace)

    assert found.made == []
    assert 'cannot list resource "networkpolicies"' in found.notes[0]

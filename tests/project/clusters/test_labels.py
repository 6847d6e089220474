import pytest

from project.accounts.models import AuditEntry
from project.accounts.roles import COMMAND_LINE, Actor
from project.administration import clusters
from project.clusters import access, labels
from project.clusters.models import Cluster
from project.common.errors import Forbidden, Invalid
from tests.project.clusters.support import unreachable_kubeconfig


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", {}),
        ("env=prod, region=eu", {"env": "prod", "region": "eu"}),
        (" region = eu ,,\r\nenv=prod,env=prod,", {"env": "prod", "region": "eu"}),
        (
            "topology.kubernetes.io/zone=eu-west_1.A, canary=",
            {"topology.kubernetes.io/zone": "eu-west_1.A", "canary": ""},
        ),
        ({"k" * 63: "v" * 63, "example.com/name": "x"}, {"k" * 63: "v" * 63, "example.com/name": "x"}),
    ],
)
def test_labels_are_read_as_people_type_them(given, expected):
    assert labels.checked(given) == expected == labels.checked(labels.as_text(expected))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("env", "Write labels as"),
        ("env: prod", "Write labels as"),
        ("env=prod region=eu", "Write labels as"),
        ("env=prod, env=test", "env is given twice"),
        ("name=edge", "`name` cannot be set"),
        *(({key: "a"}, "A label's key") for key in ("", "-a", "a b", "a\n", "k" * 64, "/a", "A.com/a", "a/b/c", "é")),
        ({f"{'d' * 254}/a": "a"}, "A label's key"),
        *(({"env": value}, "value of the label env") for value in ("a/b", "a,b", "a.", "v" * 64, "<b>", "\0")),
        ({f"k{number}": "" for number in range(51)}, "at most 50"),
    ],
)
def test_bad_labels_are_refused(given, message):
    with pytest.raises(Invalid, match=message):
        labels.checked(given)


def test_labels_are_replaced_and_audited_without_restarting_the_watches(db):
    edge = clusters.register(COMMAND_LINE, "edge", unreachable_kubeconfig(), namespaces="shop", labels="a=1, b=2")

    clusters.change(COMMAND_LINE, "edge", namespaces="shop", labels="env=prod")  # as the form sends it
    assert access.get("edge").generation == edge.generation
    clusters.change(COMMAND_LINE, "edge", namespaces="blog")
    assert access.get("edge").generation != edge.generation
    assert access.get("edge").all_labels == {"env": "prod", "name": "edge"}
    clusters.change(COMMAND_LINE, "edge", labels={})

    details = AuditEntry.objects.order_by("id").values_list("detail", flat=True)
    assert [each.rpartition("labels: ")[2] for each in details] == ["a=1, b=2", "env=prod", "env=prod", "none"]


def test_a_limited_person_sees_the_labels_of_only_their_clusters_and_sets_none(db):
    for name in ("mine", "theirs"):
        Cluster.objects.create(name=name, labels={"team": name})
    limited = Actor("ann", "operator", ("mine/shop",))

    assert [each.all_labels for each in access.seen_by(limited)] == [{"team": "mine", "name": "mine"}]
    with pytest.raises(Forbidden):
        clusters.change(limited, "mine", labels="env=prod")

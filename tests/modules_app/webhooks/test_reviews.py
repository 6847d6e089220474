"""The parts of webhooks that need no cluster."""

import base64
import json
import time

import pytest

from modules_app.hooks import responses
from modules_app.models import Hook
from modules_app.webhooks import calls, catalog, endpoints, reviews
from project.clusters.models import DEFAULT, Cluster
from project.common.errors import Invalid
from tests.modules_app.webhooks.support import encoded


def way(steps, source, target):
    found = catalog.chain([catalog.Step(None, *each.split(">")) for each in steps.split()], source, target)
    return " ".join(f"{step.source}>{step.target}" for step in found)


def test_the_shortest_chain_is_found_among_short_and_full_versions():
    assert way("v1>v2 v2>v1 g/v2>v3 v3>v4 v2>g/v4", "g/v1", "g/v4") == "v1>v2 v2>g/v4"
    assert way("v1>v2 v2>v1", "g/v1", "g/v3") == ""
    assert way("other/v1>v2", "g/v1", "g/v2") == ""


def test_a_list_of_mixed_versions_keeps_its_order(db, monkeypatch):
    steps = [{"fromVersion": "v1", "toVersion": "v2"}, {"fromVersion": "v2", "toVersion": "v3"}]
    binding = {"name": "up", "crdName": "things.g", "conversions": steps}
    Hook.objects.create(owner="shell-hooks", name="a.sh", config={"kubernetesCustomResourceConversion": [binding]})

    def call(webhook, fields, summary, deadline, interpret):
        version, objects = fields["toVersion"], fields["review"]["request"]["objects"]
        converted = [{"apiVersion": f"g/{version}", "way": f"{each['way']} {version}"} for each in objects]
        return interpret({"convertedObjects": converted})

    monkeypatch.setattr(calls, "call", call)
    objects = [{"apiVersion": f"g/{version}", "way": version} for version in ("v2", "v1", "v3", "v2")]
    request = {"uid": "1", "desiredAPIVersion": "g/v3", "objects": objects}
    body = json.dumps({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request})
    answer = reviews.route("conversion", "/things.g").answer(body.encode(), calls.Deadline(time.monotonic() + 30))
    assert [each["way"] for each in answer["response"]["convertedObjects"]] == ["v2 v3", "v1 v2 v3", "v3", "v2 v3"]


def test_every_admission_binding_has_a_path_of_its_own_or_is_left_out(db):
    config = {"kubernetesValidating": [{"name": "a.b.c"}, {"name": "a-b.c"}], "kubernetesMutating": [{"name": "a.b.c"}]}
    Hook.objects.create(owner="shell-hooks", name="a.sh", config=config)
    Hook.objects.create(owner="global", name="b.sh", config={"kubernetesValidating": [{"name": "never.b.c"}]})
    known = catalog.load()
    assert list(known.admission) == ["/hooks/a-b-c", "/hooks/a-b-c/mutating"]
    assert [(left_out.name, served.name) for left_out, served in known.clashes] == [("a-b.c", "a.b.c")]


def test_a_patch_may_be_wrapped_as_base64_does():
    operations = [{"op": "add", "path": "/data", "value": {"long": "x" * 100}}]
    wrapped = base64.encodebytes(json.dumps(operations).encode()).decode()
    assert responses.admission({"allowed": True, "patch": wrapped}, "a", may_patch=True)["patch"] == encoded(operations)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"patch": [{"op": "remove", "path": "/a"}]}, "in base64"),
        ({"patch": encoded({"op": "add"})}, "a list of operations"),
        ({"warnings": "one"}, "`warnings`"),
        ({"message": 1}, "`message`"),
    ],
)
def test_a_broken_admission_response_names_its_field(fields, words):
    with pytest.raises(Invalid, match=words):
        responses.admission({"allowed": True, **fields}, "a.sh", may_patch=True)


def test_a_conversion_must_return_every_object():
    with pytest.raises(Invalid, match="1 `convertedObjects` for 2"):
        responses.conversion({"convertedObjects": [{}]}, "a.sh", 2)


def test_loopback_is_not_offered_to_an_api_server_that_cannot_reach_it(db, settings, monkeypatch):
    class Client:
        server = "https://cluster.example.com"

    monkeypatch.setattr(endpoints.access, "context", lambda name: "laptop")
    monkeypatch.setattr(endpoints.access, "client", lambda name: Client)
    with pytest.raises(Invalid, match="Set QUARTERDECK_VALIDATING_WEBHOOK_URL"):
        endpoints.of("admission")
    Cluster.objects.filter(name=DEFAULT).update(is_sandbox=True)
    with pytest.raises(Invalid, match="QUARTERDECK_SANDBOX_PODS=simulated"):
        endpoints.of("admission")

    given = {**settings.WEBHOOK_PORTS["VALIDATING_WEBHOOK"], "URL": "https://laptop.example.com:8443/"}
    settings.WEBHOOK_PORTS = {"VALIDATING_WEBHOOK": given}
    assert endpoints.of("admission").target == {"url": "https://laptop.example.com:8443"}
    given["URL"] = "http://laptop.example.com"
    with pytest.raises(Invalid, match="must be https://HOST"):
        endpoints.of("admission")


def test_a_pod_has_the_defaults_of_shell_operator(settings, monkeypatch):
    monkeypatch.setattr(endpoints.access, "context", lambda name: "")
    settings.SHELL_NAMESPACE = "ops"
    assert [(each.address, each.port, each.host) for each in map(endpoints.of, ("admission", "conversion"))] == [
        ("0.0.0.0", 9680, "shell-operator-validating-svc.ops.svc"),
        ("0.0.0.0", 9681, "shell-operator-conversion-svc.ops.svc"),
    ]

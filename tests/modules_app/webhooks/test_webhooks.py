"""The real API server calls the hooks over TLS."""

import base64
import json
import socket
import sys

import httpx
import pytest

from project.kube.errors import ApiError
from tests.modules_app.support import hook, loading, writes
from tests.modules_app.webhooks.support import (
    CONFIGURATIONS,
    CRDS,
    NO_MODULES,
    Webhooks,
    answers,
    encoded,
    review,
    self_signed,
)
from tests.support.waiting import eventually

ALLOW, DENY = answers(allowed=True), answers(allowed=False, message="not today")


@pytest.fixture
def webhooks(platform):
    made = Webhooks(platform)
    yield made
    made.clean_up()


def test_hooks_allow_deny_warn_and_mutate_and_each_run_is_recorded(webhooks):
    note = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note", "namespace": webhooks.namespace}}
    effects = writes("KUBERNETES_PATCH_PATH", {"operation": "CreateIfNotExists", "object": note})
    effects += writes("METRICS_PATH", {"name": "reviews_total", "add": 1})
    patch = encoded([{"op": "add", "path": "/data", "value": {"by": "shell"}}])
    in_deckhouse = f"""
        #!{sys.executable}
        from deckhouse import hook
        config = {json.dumps({"configVersion": "v1", "kubernetesValidating": [webhooks.binding("deckhouse")]})!r}
        hook.run(lambda ctx: ctx.output.validations.deny(ctx.binding_context["type"] + " says no"), config=config)
    """
    in_sdk = f"""
        #!/usr/bin/env python3
        from modules_app.sdk import Mutating, Rule, hook
        rules = [Rule(["configmaps"])]
        here = {{"kubernetes.io/metadata.name": "{webhooks.namespace}"}}

        @hook(mutating=[Mutating("sdk.example.com", rules, labels={{"case": "sdk"}}, namespace_labels=here)])
        def run(ctx):
            ctx.admission.allow(changed=ctx.admission.object | {{"data": {{"by": "sdk"}}}})
    """
    webhooks.start(
        webhooks.validating("allow", effects + answers(allowed=True, warnings=["mind the gap"]))
        | webhooks.validating("deny", 'cat "$BINDING_CONTEXT_PATH"\n' + DENY)
        | {"mutate.sh": hook(answers(allowed=True, patch=patch), kubernetesMutating=[webhooks.binding("mutate")])}
        | {"in_deckhouse.py": in_deckhouse, "in_sdk.py": in_sdk}
    )
    assert '"deny.example.com" denied the request: not today' in webhooks.refused("deny", "403")
    assert "Validating says no" in webhooks.refusal("deckhouse")
    assert eventually(lambda: webhooks.create("mutate")[0].get("data")) == {"by": "shell"}
    assert webhooks.create("sdk")[0]["data"] == {"by": "sdk"}
    assert not webhooks.is_listening(webhooks.conversion_port)

    assert "mind the gap" in webhooks.create("allow", query={"dryRun": "All"})[1][0]
    assert webhooks.platform.cluster.config_map(webhooks.namespace, "note") is None
    created, _ = webhooks.create("allow")
    assert webhooks.platform.cluster.config_map(webhooks.namespace, "note") == {}
    (item,) = webhooks.platform.runs("allow.sh")[-1]["context"]
    assert item.keys() == {"binding", "type", "review"} and item["binding"] == "allow.example.com"
    assert item["review"]["request"]["object"]["metadata"]["name"] == created["metadata"]["name"]
    assert webhooks.metric("reviews_total", "metrics/hooks") == ['reviews_total{hook="allow.sh"} 2']

    secret = "correct-horse-battery"
    assert "not today" in webhooks.refusal("deny", plural="secrets", data={"anything": encoded(secret)})
    path = f"/hook-runs/{webhooks.runs('deny.sh')[0]['id']}"
    shown = json.dumps(webhooks.platform.server.api_as("viewer").get(path))
    assert "CREATE Secret" in shown and "<secret:" in shown and secret not in shown and encoded(secret) not in shown
    assert encoded(secret) in json.dumps(webhooks.api.get(path, reveal=True))

    with loading(webhooks.api):
        webhooks.write(webhooks.validating("deny", ALLOW))
    webhooks.api.succeeded(webhooks.api.post(f"{path}/replay"))
    assert webhooks.api.get(f"/hook-runs/{webhooks.runs('deny.sh')[0]['id']}")["effects"]["response"]["allowed"]

    with webhooks.client() as client:
        path, as_json = "/hooks/allow-example-com", {"Content-Type": "application/json"}
        assert client.post(path, json=review()).json()["response"]["uid"] == "1"
        assert client.get("/healthz").status_code == 200
        for status, words, response in [
            (405, "POST", client.get(path)),
            (404, "/api/v1/modules", client.post("/api/v1/modules", json=review())),
            (400, "Content-Type", client.post(path, content=json.dumps(review()))),
            (400, "not JSON", client.post(path, content="{", headers=as_json)),
            (400, "AdmissionReview", client.post(path, json=[])),
            (400, "request.uid", client.post(path, json=review(uid=None))),
            (413, "8 MiB", client.post(path, content=b" " * (9 << 20), headers=as_json)),
        ]:
            assert response.status_code == status and words in response.json()["message"]


def test_a_hook_that_fails_or_cannot_answer_admits_nothing(webhooks):
    broken = {
        "fails": ("echo out of cheese >&2\n" + ALLOW + "exit 3", "fails.sh exited with code 3: out of cheese"),
        "silent": ("", "silent.sh wrote no response"),
        "garbled": ('echo yes > "$ADMISSION_RESPONSE_PATH"', "is not JSON"),
        "vague": (answers(allowed="true"), "`allowed` must be true or false"),
        "patches": (answers(allowed=True, patch=encoded([])), "only a `kubernetesMutating` binding"),
    }
    files = {f"{case}.sh": webhooks.validating(case, body)[f"{case}.sh"] for case, (body, _) in broken.items()}
    for case, kind in (("seeing", "Secret"), ("blind", "NoSuchKind")):
        watch = {"name": "seen", "kind": kind, "jqFilter": ".metadata.name", "keepFullObjectsInMemory": False}
        watch["namespace"] = {"nameSelector": {"matchNames": [webhooks.namespace]}}
        binding = webhooks.binding(case, includeSnapshotsFrom=["seen"], timeoutSeconds=2)
        files[f"{case}.sh"] = hook(
            f'[ "$VALIDATING_RESPONSE_PATH" ] || exit 0\n{DENY}', kubernetes=[watch], kubernetesValidating=[binding]
        )
    files |= webhooks.validating("hangs", "sleep 600", timeoutSeconds=2, failurePolicy="Fail")
    files |= webhooks.validating("optional", "sleep 600", timeoutSeconds=2)
    files |= webhooks.validating("refused", ALLOW, matchConditions=[{"name": "bad", "expression": "1 +"}])
    known = webhooks.create("none", plural="secrets")[0]["metadata"]["name"]
    webhooks.start(files, **NO_MODULES, VALIDATING_WEBHOOK_FAILURE_POLICY="ignore")

    webhooks.refused("seeing", "not today")
    (item,) = [run for run in webhooks.platform.runs("seeing.sh") if "review" in run["context"][0]][-1]["context"]
    assert item["snapshots"] == {"seen": [{"filterResult": known}]}
    webhooks.registered(*broken, "seeing", "hangs", "optional")
    assert "refused.sh" in webhooks.platform.notice("matchConditions[0].expression")[0]["title"]
    with webhooks.client() as client:
        early = client.post("/hooks/blind-example-com", json=review())
    assert early.status_code == 503 and "snapshot seen has not been listed" in early.text
    assert not webhooks.platform.runs("blind.sh")

    for case, (_, cause) in broken.items():
        assert cause in webhooks.refusal(case)
        assert cause in webhooks.runs(f"{case}.sh", state="failed")[0]["error"]
    assert "did not finish within" in webhooks.refusal("hangs")
    assert not webhooks.refusal("optional") and webhooks.runs("optional.sh")
    eventually(lambda: not webhooks.platform.server.processes("sleep 600"))
    counted = 'shell_operator_hook_run_errors_total{binding="fails.example.com",hook="fails.sh",queue=""} 1'
    assert counted in webhooks.metric("shell_operator_hook_run_errors_total")


def test_the_registration_follows_the_hooks_and_outlasts_a_restart(webhooks):
    gate = webhooks.platform.folder / "gate"
    files = webhooks.validating("one", DENY) | webhooks.validating("two", DENY)
    with socket.create_server(("127.0.0.1", webhooks.port)):
        webhooks.start(files | {"start.sh": hook(f"until [ -e {gate} ]; do sleep 0.05; done", onStartup=1)})
        webhooks.platform.notice(f"Port {webhooks.port} on 127.0.0.1 is already in use")
    eventually(lambda: [each["title"] for each in webhooks.api.get("/notices")["items"]] == ["There is no module"])
    assert webhooks.is_listening(webhooks.port) and not webhooks.configuration()
    gate.touch()
    before = webhooks.registered("one", "two")

    webhooks.platform.server.stop()
    webhooks.refused("one", "connection refused")
    webhooks.write({"one.sh": "#!/bin/sh\nexit 1"})
    for stored in (webhooks.platform.server.folder / "data").glob("quarterdeck.sqlite3*"):
        stored.unlink()
    webhooks.write({"mark.sh": hook(ALLOW, kubernetesMutating=[webhooks.binding("mark")])})
    webhooks.platform.server.start()
    webhooks.registered("mark", kind="mutating")  # written after the other has been compared
    assert webhooks.configuration() == before
    webhooks.refused("two", "not today")

    webhooks.write(webhooks.validating("renamed", DENY) | {"one.sh": hook(onStartup=1)})
    webhooks.remove("two.sh")
    webhooks.remove("mark.sh")
    webhooks.registered("renamed")
    eventually(lambda: not webhooks.configuration("mutating"))


def test_a_conversion_is_chained_across_hooks_once_the_crd_exists(webhooks):
    name, group = f"things.{webhooks.group}", webhooks.group

    def converter(source, target):
        program = f"""
            .[0] as $it | ($it.toVersion | sub(".*/"; "")) as $to | $it.review.request.objects
            | if any(.spec.refuse) then {{failedMessage: "it is too old"}}
              else {{convertedObjects: map(.apiVersion = "{group}/" + $to | .spec.way += [$to])}} end
        """
        body = f"""{sys.executable} -c 'import jq, sys; print(jq.compile(sys.argv[1]).input_text(input()).text())' \\
            '{program}' < "$BINDING_CONTEXT_PATH" > "$CONVERSION_RESPONSE_PATH" """
        binding = {"name": "up", "crdName": name, "conversions": [{"fromVersion": source, "toVersion": target}]}
        return hook(body, kubernetesCustomResourceConversion=[binding])

    webhooks.start({"a.sh": converter(f"{group}/v2", f"{group}/v3"), "b.sh": converter("v1", "v2")}, **NO_MODULES)
    webhooks.platform.notice("The CRD does not exist yet")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [
        {"name": each, "served": True, "storage": each == "v1", "schema": schema} for each in ("v1", "v2", "v3")
    ]
    spec = {"group": group, "scope": "Namespaced", "names": {"plural": "things", "kind": "Thing"}, "versions": versions}
    webhooks.kube.create(CRDS, {"metadata": {"name": name}, "spec": spec})
    eventually(lambda: not webhooks.api.get("/notices")["items"])

    def things(version, method="GET", thing="", **body):
        path = f"/apis/{group}/{version}/namespaces/{webhooks.namespace}/things{thing and f'/{thing}'}"
        body = {"apiVersion": f"{group}/{version}", "kind": "Thing", **body} if body else None
        try:
            return json.loads(webhooks.kube.open(method, path, body=body).data)
        except ApiError as error:
            return {"error": str(error)}

    eventually(lambda: "error" not in things("v1", "POST", metadata={"name": "a"}, spec={"way": ["v1"]}))
    eventually(lambda: things("v3", thing="a").get("spec") == {"way": ["v1", "v2", "v3"]}, 20)
    assert "no chain of hooks" in things("v3", "POST", metadata={"name": "down"})["error"]
    things("v1", "POST", metadata={"name": "old"}, spec={"refuse": True})
    assert "it is too old" in things("v2", thing="old")["error"]
    things("v1", "DELETE", "old")

    webhooks.remove("a.sh")
    webhooks.remove("b.sh")
    webhooks.platform.notice("still names the webhook")
    eventually(lambda: not webhooks.is_listening(webhooks.conversion_port))
    assert webhooks.kube.get(f"{CRDS}/{name}")["spec"]["conversion"]["strategy"] == "Webhook"
    webhooks.kube.patch(f"{CRDS}/{name}", {"spec": {"versions": versions[:1]}})
    eventually(lambda: webhooks.kube.get(f"{CRDS}/{name}")["spec"]["conversion"] == {"strategy": "None"})


def test_supplied_certificates_are_used_and_may_be_rotated(webhooks):
    folder = webhooks.platform.folder
    first, variables = self_signed(folder, "server"), ("SERVER_CERT", "SERVER_KEY", "CA")
    files = {f"VALIDATING_WEBHOOK_{end}": folder / "server.pem" for end in variables}
    webhooks.start(webhooks.validating("deny", DENY), **files)

    def bundle():
        return base64.b64decode(webhooks.configuration()["webhooks"][0]["clientConfig"]["caBundle"]).decode()

    webhooks.refused("deny", "not today")
    assert bundle() == first
    (folder / "server.pem").write_text("half written")
    webhooks.platform.notice("holds no certificate")
    with webhooks.client(first) as client:
        assert client.get("/healthz").status_code == 200
    second = self_signed(folder, "server")
    eventually(lambda: bundle() == second)
    with webhooks.client(second) as client:
        assert client.get("/healthz").status_code == 200
    webhooks.refused("deny", "not today")


def test_a_deployment_of_shell_operator_is_taken_over_with_its_service_and_client_ca(webhooks):
    folder = webhooks.platform.folder
    authority = self_signed(folder, "server")
    for name in ("caller", "stranger"):
        self_signed(folder, name)
    service = {"name": "policy", "namespace": webhooks.namespace, "path": "/hooks/deny-example-com", "port": 443}
    old = {"name": "old.example.com", "clientConfig": {"service": service}, "sideEffects": "None"}
    left_behind = {"metadata": {"name": webhooks.name}, "webhooks": [{**old, "admissionReviewVersions": ["v1"]}]}
    uids = [
        webhooks.kube.create(CONFIGURATIONS.format(kind), left_behind)["metadata"]["uid"]
        for kind in ("validating", "mutating")
    ]
    webhooks.start(
        webhooks.validating("deny", DENY, rules=[]),
        SHELL_OPERATOR_NAMESPACE=webhooks.namespace,
        VALIDATING_WEBHOOK_SERVICE_NAME="policy",
        VALIDATING_WEBHOOK_LISTEN_ADDRESS="127.0.0.1",
        VALIDATING_WEBHOOK_CLIENT_CA=folder / "caller.pem",
        **{f"VALIDATING_WEBHOOK_{end}": folder / "server.pem" for end in ("SERVER_CERT", "SERVER_KEY", "CA")},
    )
    adopted = webhooks.registered("deny")
    assert adopted["metadata"]["uid"] == uids[0] and adopted["webhooks"][0]["clientConfig"]["service"] == service
    for certificate in (None, folder / "stranger.pem"):
        with webhooks.client(authority, certificate) as client, pytest.raises(httpx.TransportError):
            client.post(service["path"], json=review())
    assert not webhooks.platform.runs()
    with webhooks.client(authority, folder / "caller.pem") as client:
        assert client.post(service["path"], json=review()).json()["response"]["status"]["message"] == "not today"
    assert webhooks.registered("old", kind="mutating")["metadata"]["uid"] == uids[1]  # nothing shows that it is ours


def test_an_observer_neither_listens_nor_registers(webhooks):
    webhooks.start(webhooks.validating("deny", DENY), arguments=["--observe", "--allow-hooks", "*"], **NO_MODULES)
    webhooks.platform.settle()
    assert webhooks.api.get("/hooks")["count"] == 1 and not webhooks.api.get("/notices")["items"]
    assert not webhooks.configuration() and not webhooks.is_listening(webhooks.port)


def test_a_port_that_others_can_reach_answers_only_at_its_registered_address(webhooks):
    """Any address but the usual one of loopback counts as reachable."""
    webhooks.start(webhooks.validating("deny", DENY), **NO_MODULES, VALIDATING_WEBHOOK_LISTEN_ADDRESS="127.0.0.2")
    webhooks.refused("deny", "not today")
    registered, runs = webhooks.configuration()["webhooks"][0]["clientConfig"]["url"], len(webhooks.platform.runs())

    with webhooks.client() as client:
        refusal = client.post(f"https://127.0.0.2:{webhooks.port}/hooks/deny-example-com", json=review())
        assert (refusal.status_code, len(webhooks.platform.runs())) == (403, runs)
        assert client.post(registered, json=review()).json()["response"]["status"]["message"] == "not today"
        assert client.get(f"https://127.0.0.2:{webhooks.port}/healthz").status_code == 200

"""What a stack does with the releases of one cluster."""

import base64
import json

import pytest

from releases_app.helm.records import MODULE_LABEL, STACK_LABEL
from tests.releases_app.stacks.support import APP, BROKEN, Stack, actions, holding, local
from tests.support.custom_kinds import CRDS
from tests.support.files import write_files
from tests.support.proxy import write_kubeconfig
from tests.support.server import Api
from tests.support.stateful import Widgets, claim, claims, config_map
from tests.support.waiting import eventually


def record_path(stack, name="web", revision=1):
    return f"/api/v1/namespaces/{stack.name}/secrets/sh.helm.release.v1.{name}.v{revision}"


def only(stack):
    (release,) = stack.api.get(stack.path)["releases"]
    return release


def test_a_release_is_planned_with_the_crds_and_the_premises_of_those_that_it_needs(stack, cluster):
    widgets = Widgets(cluster, stack.name)
    declared = {"quarterdeck.io/upgrade": "dependencies: [{name: kinds}]"}
    needing = json.dumps({"apiVersion": "v2", "name": "app", "version": "1.0.0", "annotations": declared})
    kinds = stack.release("kinds", {"objects": [widgets.definition("size")]})
    web = stack.release("web", {"objects": [widgets.resource(size="big")]}, chart="./app")
    charts = local({**APP, "Chart.yaml": needing})
    assert stack.preview(web, kinds, charts=charts, status=422)["errors"][0]["field"] == "releases.0"

    stack.apply({**web, "needs": ["kinds"]}, kinds, charts=charts)

    assert cluster.api.get(f"/apis/{widgets.group}/v1/namespaces/{stack.name}/widgets/one")["spec"] == {"size": "big"}
    widgets.remove()


def test_several_new_releases_are_told_of_a_missing_namespace_and_of_records_in_config_maps(
    stack, tmp_path, monkeypatch
):
    def creating(plan):
        return [any("is created" in note for note in each["plan"]["notes"]) for each in plan["releases"]]

    releases = [stack.release("web"), stack.release("api")]
    assert creating(stack.preview(*({**each, "namespace": f"{stack.name}-new"} for each in releases))) == [True, True]
    stack.helm("install", "other", chart := write_files(tmp_path / "app", APP))
    assert creating(stack.preview(*releases)) == [False, False]

    monkeypatch.setenv("HELM_DRIVER", "configmap")
    stack.helm("install", "api", chart)

    assert "HELM_DRIVER=configmap" in json.dumps(stack.api.http.post("/stacks", json=stack.document(*releases)).json())
    assert stack.settings() == [None]


def test_what_helm_installed_is_adopted_without_a_revision(stack, cluster, server, tmp_path):
    files = {**APP, "charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}"}
    stack.helm("install", "web", write_files(tmp_path / "app", files), greeting="moin")
    stack.helm("install", "plain", write_files(tmp_path / "plain", APP))
    releases = [stack.release("web", {"greeting": "moin"}, chart="./app"), stack.release("plain")]
    charts = local(files)
    assert actions(stack.preview(*releases, charts=charts)) == [
        ("default", "web", "adopt"),
        ("default", "plain", "adopt"),
    ]
    blind = server.api_as("planner").preview("/stacks", stack.document(*releases, charts=charts))
    assert ("`lookup` finds nothing" in blind["releases"][0]["plan"]["unknowns"][0], blind["notes"]) == (True, [])

    stack.apply(*releases, charts=charts)

    assert (stack.revisions(), cluster.api.get(record_path(stack))["metadata"]["labels"][STACK_LABEL]) == (
        [1],
        stack.name,
    )
    stack.api.wait_for(stack.path, in_sync=True)
    assert {action for *_, action in actions(stack.preview(*releases, charts=charts))} == {"unchanged"}


def test_a_change_from_outside_is_shown_and_put_back_only_when_asked(stack, cluster, repository):
    stack.apply(web := stack.release())
    stack.api.wait_for(stack.path, in_sync=True)

    cluster.kubectl("patch", "configmap", "web", "-n", stack.name, "--patch", '{"data": {"greeting": "edited"}}')
    edited = only(stack)
    assert (edited["in_sync"], edited["changed_by"]) == (False, "kubectl-patch")
    assert edited["why"] == "ConfigMap web was edited at /data/greeting."
    assert (actions(stack.preview(web)), stack.settings()) == ([("default", "web", "repair")], ["edited"])
    stack.apply(web)
    assert (stack.settings(), stack.revisions(), only(stack)["in_sync"]) == (["hello"], [1], True)

    stack.helm("upgrade", "web", repository.folder / "app-1.0.0.tgz", **holding("extra"))
    eventually(lambda: "It changed the values objects" in only(stack)["why"])
    assert only(stack)["changed_by"] == "Someone outside Quarterdeck"
    assert (
        "belongs to the stack" in stack.api.preview(f"/clusters/default/releases/{stack.name}/web/upgrade")["notes"][-1]
    )


def test_a_value_from_a_secret_is_hidden_wherever_it_appears_and_follows_its_secret(stack, cluster, server):
    web = stack.release(valuesFrom=[{"secret": "source", "key": "word", "path": "greeting"}])
    refusal = stack.request(web, status=422)
    assert "There is no Secret" in refusal["detail"]
    assert refusal["errors"][0]["field"] == "releases.0.valuesFrom.0.secret"
    secrets = f"/api/v1/namespaces/{stack.name}/secrets"
    cluster.api.create(secrets, {"metadata": {"name": "source"}, "stringData": {"word": "marmalade"}})

    assert "stand-in for greeting" in server.api_as("planner").preview("/stacks", stack.document(web))["notes"][0]
    shown = [stack.preview(web), operation := stack.apply(web)]
    assert (stack.settings(), actions(stack.preview(web))[0][2]) == (["marmalade"], "unchanged")
    cluster.api.patch(f"{secrets}/source", {"stringData": {"word": "lemon curd"}})
    shown += [stack.preview(web), server.api_as("planner").preview("/stacks", stack.document(web)), stack.apply(web)]

    path = f"/clusters/default/releases/{stack.name}/web"
    parts = ("values", "computed-values", "manifest", "changes", "diff", "resources/ConfigMap/web")
    shown += [stack.api.get(each) for each in (*(f"{path}/{part}" for part in parts), f"/rollouts/{operation['id']}")]
    assert stack.settings() == ["lemon curd"]
    assert [each for each in map(json.dumps, shown) if "marmalade" in each or "lemon" in each] == []


def test_a_release_that_leaves_is_an_orphan_until_it_is_pruned_and_its_data_takes_a_word(stack, cluster):
    stack.apply(web := stack.release(), stack.release("db", {"objects": [claim()]}))
    assert actions(plan := stack.preview(web))[1] == ("default", "db", "orphan")
    assert plan["notes"] == [f"--prune would uninstall {stack.name}/db in default."]
    stack.apply(web)
    assert [each["name"] for each in stack.api.get(stack.path)["orphans"]] == ["db"]

    operation = stack.request(web, prune=True)
    assert [loss["name"] for loss in stack.asking(operation, "loss")["question"]["losses"]] == ["data"]
    stack.api.finished(stack.api.post(f"/operations/{operation['id']}/cancel"))
    assert claims(cluster, stack.name) == ["data"]

    plan = stack.preview(web, prune=True)
    assert "other than this" in stack.request(web, plan=plan["id"], status=409)["detail"]
    stack.apply(web, prune=True, plan=plan["id"])
    assert (stack.revisions("db"), stack.api.get(stack.path)["orphans"]) == ([0], [])
    stack.apply({**web, "installed": False})
    assert stack.revisions() == [0]


def test_a_release_has_one_owner(stack, cluster):
    stack.apply(web := stack.release())
    other = {"name": f"{stack.name}-other"}
    refusal = stack.request(web, status=409, **other)
    assert (f"belongs to the stack {stack.name}" in refusal["detail"], refusal["errors"][0]["field"]) == (
        True,
        "releases.0",
    )

    assert stack.api.http.delete(stack.path).status_code == 204
    stack.apply(web, **other)
    assert cluster.api.get(record_path(stack))["metadata"]["labels"][STACK_LABEL] == other["name"]

    cluster.api.patch(record_path(stack), {"metadata": {"labels": {MODULE_LABEL: "web"}}})
    assert "belongs to the module web" in stack.request(web, status=409, **other)["detail"]


def test_what_is_known_to_fail_does_not_start(stack):
    twins = [stack.release(name, holding("shared")) for name in ("one", "two")]
    assert "/one creates it too" in stack.preview(*twins)["refusals"][0]["message"]
    assert "Nothing was changed" in stack.request(*twins, status=409)["detail"]
    assert stack.revisions("one") == [0]


def test_a_failure_starts_nothing_new_and_a_retry_goes_on(stack):
    operation = stack.fail(stack.release("web", BROKEN, timeout="1s"), stack.release("later", needs=["web"]))
    assert stack.states(operation) == ["failed", "pending"]

    stack.let_pods_start()
    stack.api.wait_for(f"/clusters/default/releases/{stack.name}/web", health="healthy")
    stack.api.succeeded(stack.api.post(f"/operations/{operation['id']}/retry"))
    assert (stack.revisions(), stack.revisions("later")) == ([1], [1])


def test_a_plan_that_has_gone_stale_is_refused(stack, repository):
    plan = stack.preview(stack.release())
    stack.helm("install", "web", repository.folder / "app-1.0.0.tgz")
    assert f"default/{stack.name}/web" in stack.api.post("/stacks", {"plan": plan["id"]}, 409)["detail"]

    plan = stack.preview(stack.release())
    stack.apply()
    assert "the stack changed" in stack.api.post("/stacks", {"plan": plan["id"]}, 409)["detail"]


def test_who_may_preview_and_apply_a_local_chart(stack, server):
    document = stack.document(stack.release(chart="./app"), charts=local())
    for role in ("planner", "operator"):
        plan = server.api_as(role).preview("/stacks", document)
        assert (plan["id"], "`lookup` finds nothing" in plan["releases"][0]["plan"]["unknowns"][0]) == ("", True)
        server.api_as(role).post("/stacks", document, 403)
    admins = stack.api.preview("/stacks", document)
    assert "local chart" in server.api_as("operator").post("/stacks", {"plan": admins["id"]}, 403)["detail"]


def test_a_limited_person_has_stacks_within_the_limit(stack, server):
    def limited(namespace):
        asked = {"name": f"in-{namespace}", "role": "operator", "scopes": [f"default/{namespace}"]}
        return Api(server.url, server.api.post("/tokens", asked, 201)["secret"])

    stack.api, stranger = limited(stack.name), limited("elsewhere")
    stack.request(stack.release(), stack.release("db", namespace="default"), status=404)
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": stack.name}}
    assert "only the rights of its" in stack.request(stack.release("web", {"objects": [role]}), status=422)["detail"]

    operation = stack.apply(stack.release())

    assert (stack.states(operation), only(stack)["name"]) == (["succeeded"], "web")
    for path in (stack.path, f"/rollouts/{operation['id']}", f"/operations/{operation['id']}"):
        stranger.get(path, 404)
    stranger.post("/stacks", stack.document(), 404)
    assert stranger.get("/stacks")["items"] == []


@pytest.mark.parametrize(
    ("release", "field", "said"),
    [
        ({"chrt": "x"}, "releases.0.chrt", "Did you mean `chart`?"),
        ({"zzz": "x"}, "releases.0.zzz", "There are: name, namespace"),
        ({"clusters": ["default"]}, "releases.0.clusters", "such as {env: prod}"),
        ({"version": "~9"}, "releases.0.chart", "no version in ~9"),
        ({"version": "newest!"}, "releases.0.chart", "not a version constraint"),
        ({"chart": "public/absent", "version": "~1"}, "releases.0.chart", "no chart named absent"),
        ({"chart": "a\0/b"}, "releases.0.chart", "NUL"),
        ({"chart": "./absent"}, "releases.0.chart", "was not sent"),
        ({"chart": "app", "repository": "https://charts.example.com"}, "releases.0.chart", "No registered repository"),
        ({"chart": None, "version": None}, "releases.0", "needs a `chart`"),
        ({"values": [{"greeting": "<secret:0123456789>"}]}, "releases.0", "Type the real value"),
    ],
)
def test_a_refusal_says_where(stack, release, field, said):
    (error,) = stack.request({**stack.release(), **release}, status=422)["errors"]
    assert (error["field"], said in error["message"]) == (field, True)


def test_a_repository_is_found_by_its_address_and_a_large_chart_fits(stack, repository):
    plan = stack.preview(stack.release(chart="app", repository=f"{repository.settings['url']}/", version="1"))
    assert plan["releases"][0]["chart"] == "app 1.1.0"
    assert stack.preview(charts={"./unused": base64.b64encode(bytes(5 << 20)).decode()})["releases"] == []
    assert "32 MiB" in stack.preview(charts={"./unused": "A" * (33 << 20)}, status=413)["detail"]


def test_a_failure_does_not_undo_what_is_meant_to_be_held_or_was_taken_over(stack, cluster):
    stack.apply(stack.release("db"))
    stack.api.post(f"/clusters/default/releases/{stack.name}/db/guard", {"settings": "gate: {onFailure: hold}"}, 200)
    cluster.api.create(f"/api/v1/namespaces/{stack.name}/configmaps", {"metadata": {"name": "old"}})
    releases = [stack.release("db", {"greeting": "new"}), stack.release("old", takeOwnership=True)]

    failed = stack.fail(*releases, stack.release("web", BROKEN, timeout=1, needs=["db", "old"]), onFailure="rollback")

    assert all(why in failed["error"] for why in ("Not undone", "that is its policy", "which it took over"))
    assert (stack.settings(name="db"), stack.settings(name="old"), stack.revisions()) == (["new"], ["hello"], [0])


def test_cancelling_one_release_undoes_no_other_and_a_newer_rollout_ends_all_retries(stack):
    releases = [stack.release("db"), stack.release("web", BROKEN, needs=["db"])]
    operation = stack.request(*releases, onFailure="rollback")
    eventually(lambda: stack.revisions() == [1])
    child = stack.api.get(f"/rollouts/{operation['id']}")["releases"][1]["operation_id"]
    stack.api.post(f"/operations/{child}/cancel")
    assert (stack.api.finished(operation)["state"], stack.revisions("db")) == ("failed", [1])

    newer = stack.apply(releases[0])
    for each in (operation["id"], child):
        assert f"{newer['id']} has taken its place" in stack.api.post(f"/operations/{each}/retry", status=409)["detail"]


def test_a_stage_does_not_pass_with_a_release_that_someone_has_changed_meanwhile(stack, repository):
    operation = stack.request(stack.release("db"), stack.release("web", BROKEN, needs=["db"]))
    eventually(lambda: stack.revisions() == [1])
    stack.helm("upgrade", "db", repository.folder / "app-1.0.0.tgz", greeting="hotfix")
    stack.let_pods_start()
    assert f"Someone else changed {stack.name}/db" in stack.api.finished(operation)["error"]


def test_a_release_is_adopted_only_if_its_crds_are_those_of_its_chart(stack, cluster, tmp_path):
    widgets = Widgets(cluster, stack.name)
    old, new = ({**APP, "crds/a.yaml": json.dumps(widgets.definition(*fields))} for fields in ("a", "ab"))
    stack.helm("install", "web", write_files(tmp_path / "app", old))
    web = stack.release(chart="./app")
    assert actions(stack.preview(web, charts=local(old)))[0][2] == "adopt"

    stack.helm("upgrade", "web", write_files(tmp_path / "app", new))
    assert actions(stack.preview(web, charts=local(new)))[0][2] == "upgrade"
    assert actions(stack.preview({**web, "crds": "create"}, charts=local(new)))[0][2] == "adopt"
    widgets.remove()


def test_a_release_is_rendered_again_only_if_what_the_cluster_serves_has_changed(stack, cluster):
    widgets = Widgets(cluster, stack.name)
    condition = f'{{{{ if .Capabilities.APIVersions.Has "{widgets.group}/v1" }}}}'
    asking = condition + json.dumps(config_map("more")) + "\n{{ end }}"
    charts = local({**APP, "templates/more.yaml": asking})

    def dry_runs(operation):
        child = stack.api.get(f"/rollouts/{operation['id']}")["releases"][0]["operation_id"]
        return json.dumps(stack.api.get(f"/operations/{child}/logs")).count("--dry-run=server")

    assert dry_runs(stack.apply(stack.release(chart="./app"), charts=charts)) == 0
    plan = stack.preview(stack.release("web", {"greeting": "new"}, chart="./app"), charts=charts)
    cluster.api.create(CRDS, widgets.definition("size"))
    eventually(lambda: cluster.api.find(f"/apis/{widgets.group}/v1"))
    asked = stack.asking(operation := stack.api.post("/stacks", {"plan": plan["id"]}), "changed")
    assert ("a ConfigMap to create" in asked["reason"], dry_runs(operation)) == (True, 1)
    widgets.remove()


def test_an_undo_does_not_wait_behind_an_install_that_hangs(cluster, serve, namespace):
    server = serve(KUBECONFIG=cluster.kubeconfig, QUARTERDECK_GATE_STABLE_FOR="0s", QUARTERDECK_HELM_WORKERS="1")
    stack = Stack(server.api, namespace, {"default": cluster})
    operation = stack.apply(stack.release(chart="./app"), charts=local())
    hook = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "hook", "annotations": {"helm.sh/hook": "pre-install"}},
        "spec": {"restartPolicy": "Never", "nodeSelector": {"no": "node"}, "containers": [{"name": "a", "image": "a"}]},
    }
    hanging = stack.request(stack.release("db", {"objects": [hook]}, chart="./app"), name="other", charts=local())
    eventually(lambda: cluster.api.find(f"/api/v1/namespaces/{namespace}/pods/hook"))

    stack.api.succeeded(stack.api.post(f"/rollouts/{operation['id']}/undo", {}))

    assert (stack.revisions(), stack.states(hanging)) == ([0], ["running"])


def test_a_plan_does_not_vouch_for_an_object_that_cannot_be_read(stack, cluster):
    widgets = Widgets(cluster, stack.name)
    cluster.api.create(CRDS, widgets.definition("size", versions=("v1", "v2")))
    eventually(lambda: cluster.api.find(f"/apis/{widgets.group}/v1"))
    stack.apply(web := stack.release("web", {"objects": [widgets.resource(size="big")]}))
    cluster.api.patch(f"{CRDS}/{widgets.name}", widgets.definition("size", versions=("v2",)))

    def unread():
        (release,) = (plan := stack.preview(web))["releases"]
        assert (release["action"], plan["notes"]) == ("unchanged", [])
        assert "could not be read" in release["plan"]["unknowns"][0]
        return True

    eventually(unread)
    widgets.remove()


def test_a_rollout_is_on_the_timeline_and_its_revert_is_its_undo(stack):
    def entries(kind):
        return stack.api.get("/changes", namespace=stack.name, kind=kind)["items"]

    stack.apply(stack.release("web", {"greeting": "one"}))
    stack.apply(stack.release("web", {"greeting": "one"}))  # which changes nothing
    rollout = stack.apply(stack.release("web", {"greeting": "two"}))
    entry, _ = entries("stack")
    path = f"/changes/{entry['id']}"
    assert (entry["operation_id"], stack.api.get(path)["also_undoes"]) == (rollout["id"], [])
    assert "-greeting: one\n+greeting: two" in entry["diff"]

    release = f"/clusters/default/releases/{stack.name}/web"
    stack.api.succeeded(stack.api.post(f"{release}/upgrade", {"values": {"greeting": "three"}}))
    plan = stack.api.preview(f"{path}/revert")
    assert f"also undoes 1 later change: {entries('release')[0]['id']} " in plan["notes"][0]
    assert actions(plan) == [("default", "web", "rollback")]
    stack.api.succeeded(stack.api.post(f"{path}/revert", {"plan": plan["id"]}))

    assert stack.settings() == ["one"]
    assert [each["can_revert"] for each in entries("stack")] == [False, False, True]


def test_a_release_does_not_go_to_one_cluster_under_two_names(stack, cluster, tmp_path):
    kubeconfig = write_kubeconfig(tmp_path / "alias.json", cluster).read_text()
    stack.api.post("/clusters", {"name": "alias", "kubeconfig": kubeconfig}, 201)
    stack.api.wait_for("/clusters/alias", status="connected")
    stages = [{"clusters": {"name": name}} for name in ("default", "alias")]

    refused = stack.request(stack.release(), stages=stages, status=422)
    apart = stack.preview(*(stack.release(name, stages=[name]) for name in ("default", "alias")), stages=stages)
    assert stack.api.http.delete("/clusters/alias").is_success

    assert "default and alias are two names for one cluster" in refused["detail"]
    assert actions(apart) == [("default", "default", "install"), ("alias", "alias", "install")]

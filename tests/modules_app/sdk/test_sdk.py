"""What a Python hook can declare and do, seen through `sdk.testing`."""

import sys

import pytest

from modules_app.sdk import (
    Conversion,
    Entry,
    Event,
    Field,
    Kubernetes,
    Label,
    Mutating,
    RateLimit,
    Rule,
    Schedule,
    Validating,
    hook,
    testing,
)

declare = hook(kubernetes=[Kubernetes("pods", "Pod")], schedule=[Schedule("tick", "@hourly")])


def run(function, **inputs):
    return testing.run(declare(function), **inputs)


def test_every_option_of_a_watch_reaches_the_config():
    watch = Kubernetes(
        "pods",
        "Pod",
        api_version="v1",
        names="web",
        namespaces=["a"],
        namespace_labels={"team": "x"},
        labels=[Label("tier", "In", ["db"]), Label("old", "DoesNotExist")],
        fields=[Field("status.phase", "!=", "Failed")],
        jq_filter=".spec",
        execute_on_events=[],
        execute_on_synchronization=False,
        wait_for_synchronization=False,
        keep_full_objects=False,
        resynchronization_period="1h",
        queue="slow",
        allow_failure=True,
        disabled=True,
        group="g",
        include_snapshots_from=[],
    )
    labels = [{"key": "tier", "operator": "In", "values": ["db"]}, {"key": "old", "operator": "DoesNotExist"}]
    assert hook(kubernetes=[watch])(print).config["kubernetes"] == [
        {
            "name": "pods",
            "kind": "Pod",
            "apiVersion": "v1",
            "nameSelector": {"matchNames": ["web"]},
            "namespace": {"nameSelector": {"matchNames": ["a"]}, "labelSelector": {"matchLabels": {"team": "x"}}},
            "labelSelector": {"matchExpressions": labels},
            "fieldSelector": {"matchExpressions": [{"field": "status.phase", "operator": "!=", "value": "Failed"}]},
            "jqFilter": ".spec",
            "executeHookOnEvent": [],
            "executeHookOnSynchronization": False,
            "waitForSynchronization": False,
            "keepFullObjectsInMemory": False,
            "resynchronizationPeriod": "1h",
            "queue": "slow",
            "allowFailure": True,
            "disabled": True,
            "group": "g",
        }
    ]


def test_orders_webhooks_and_the_rate_limit_reach_the_config():
    rules = [Rule(["pods"], scope="Namespaced")]
    options = {"failure_policy": "Ignore", "side_effects": "None", "timeout_seconds": 3}
    declared = hook(
        on_startup=0,
        after_delete_helm=5,
        validating=[Validating("a.example.com", rules, match_conditions={"all": "true"}, **options)],
        mutating=[Mutating("b", rules, namespace_labels={"x": "y"})],
        conversion=[Conversion("c", "things.example.com", [("v1", "v2")])],
        rate_limit=RateLimit("3s", 2),
    )(print)
    rule = {"apiGroups": [""], "apiVersions": ["*"], "resources": ["pods"], "operations": ["CREATE", "UPDATE"]}
    common = {"rules": [rule | {"scope": "Namespaced"}]}
    assert declared.config == {
        "configVersion": "v1",
        "onStartup": 0,
        "afterDeleteHelm": 5,
        "kubernetesValidating": [
            {"name": "a.example.com", **common, "matchConditions": [{"name": "all", "expression": "true"}]}
            | {"failurePolicy": "Ignore", "sideEffects": "None", "timeoutSeconds": 3}
        ],
        "kubernetesMutating": [{"name": "b", **common, "namespace": {"labelSelector": {"matchLabels": {"x": "y"}}}}],
        "kubernetesCustomResourceConversion": [
            {"name": "c", "crdName": "things.example.com", "conversions": [{"fromVersion": "v1", "toVersion": "v2"}]}
        ],
        "settings": {"executionMinInterval": "3s", "executionBurst": 2},
    }


def test_bindings_get_all_snapshots_by_default():
    assert declare(print).config["schedule"] == [
        {"name": "tick", "crontab": "@hourly", "includeSnapshotsFrom": ["pods"]}
    ]


def test_a_mistaken_declaration_is_refused():
    async def later(ctx): ...

    with pytest.raises(TypeError, match="plain function"):
        declare(later)
    with pytest.raises(ValueError, match="needs a binding"):
        hook()
    with pytest.raises(ValueError, match="Two bindings are named `a`"):
        hook(kubernetes=[Kubernetes("a", "Pod")], schedule=[Schedule("a", "@daily")])
    with pytest.raises(ValueError, match="snapshots from `b`"):
        hook(schedule=[Schedule("a", "@daily", include_snapshots_from=["b"])])


def test_values_read_their_own_writes_and_gain_missing_parents():
    def edit(ctx):
        ctx.values.set("m.a.b", items := [1])
        items.append("not written")
        ctx.values.get("m.a.b").append("not written either")
        ctx.values.set(["m", "x.y/z~"], ctx.values["m.a.b.0"] + 1)
        ctx.values.set("m.list.0", ctx.values.get("m.absent", "default"))
        for path in ("m.list.1", "m.old", "m.never.there"):
            ctx.values.remove(path)
        ctx.config.set("m.size", "m.old" in ctx.values)

    values = {"m": {"list": [1, 2, 3], "old": None}}
    result = run(edit, values=values, config={"m": None})
    assert result.values == {"m": {"a": {"b": [1]}, "x.y/z~": 2, "list": ["default", 3]}}
    assert (result.config, result.error) == ({"m": {"size": False}}, None)
    assert values == {"m": {"list": [1, 2, 3], "old": None}}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ctx: ctx.values.set("m.text.key", 1), "/m/text is not a mapping"),
        (lambda ctx: ctx.values.set("m.list.1.key", 1), "/m/list has no item 1"),
        (lambda ctx: ctx.values.set(".m", 1), "not a path"),
        (lambda ctx: ctx.values.set("m.x", {1}), "not JSON serializable"),
        (lambda ctx: ctx.values["m.absent"], "no value at /m/absent"),
        (lambda ctx: ctx.metrics.set("x", float("nan")), "not JSON compliant"),
        (lambda ctx: ctx.snapshots["nodes"], "no snapshot `nodes`. It has: pods"),
        (lambda ctx: ctx.objects.merge_patch("Pod", "a", {}, namspace="x"), "`namspace` is not an option"),
        (lambda ctx: ctx.bindings.disable("nodes"), "binding named `nodes`"),
        (lambda ctx: ctx.bindings.update("tick", kind="Pod"), "schedule binding, which has no `kind`"),
        (lambda ctx: ctx.admission.allow(), "not for an admission request"),
        (lambda ctx: sys.exit("gave up"), "gave up"),
    ],
)
def test_a_mistake_fails_the_run_and_says_why(mistake, message):
    assert message in str(run(mistake, values={"m": {"text": "x", "list": [0]}}).error)


def test_every_kubernetes_operation_can_be_written():
    def act(ctx):
        for create in (ctx.objects.create, ctx.objects.create_if_not_exists, ctx.objects.create_or_update):
            create({"kind": "Pod"})
        for propagation in ("Foreground", "Background", "Orphan"):
            ctx.objects.delete("Pod", "a", propagation=propagation)
        ctx.objects.merge_patch("Pod", "a", {"spec": None}, namespace="n", api_version="v1", ignore_missing=True)
        ctx.objects.json_patch("Pod", "a", [{"op": "remove", "path": "/x"}], subresource="scale")
        ctx.objects.jq_patch("Pod", "a", ".")

    target = {"kind": "Pod", "name": "a"}
    assert run(act).operations == [
        *({"operation": name, "object": {"kind": "Pod"}} for name in ("Create", "CreateIfNotExists", "CreateOrUpdate")),
        *({"operation": name, **target} for name in ("Delete", "DeleteInBackground", "DeleteNonCascading")),
        {"operation": "MergePatch", **target, "mergePatch": {"spec": None}}
        | {"namespace": "n", "apiVersion": "v1", "ignoreMissingObject": True},
        {"operation": "JSONPatch", **target, "jsonPatch": [{"op": "remove", "path": "/x"}], "subresource": "scale"},
        {"operation": "JQPatch", **target, "jqFilter": "."},
    ]


def test_metrics_and_binding_changes_are_collected():
    def act(ctx):
        ctx.metrics.add("runs")
        ctx.metrics.set("size", 0, labels={"a": "b"}, group="g")
        ctx.metrics.observe("time", 2, buckets=(1, 5))
        ctx.metrics.expire("g")
        ctx.bindings.disable("tick")
        ctx.bindings.enable("tick")
        ctx.bindings.update("tick", crontab="@daily")
        ctx.bindings.update("pods", kind="Node", fields={"metadata.name": "a"})

    result = run(act)
    assert result.metrics == [
        {"action": "add", "name": "runs", "value": 1},
        {"action": "set", "name": "size", "value": 0, "labels": {"a": "b"}, "group": "g"},
        {"action": "observe", "name": "time", "value": 2, "buckets": [1, 5]},
        {"action": "expire", "group": "g"},
    ]
    selector = {"matchExpressions": [{"field": "metadata.name", "operator": "Equals", "value": "a"}]}
    assert result.binding_actions == [
        {"name": "tick", "action": "Disable"},
        {"name": "tick", "action": "Update", "fields": {}},
        {"name": "tick", "action": "Update", "fields": {"crontab": "@daily"}},
        {"name": "pods", "action": "Update", "fields": {"kind": "Node", "fieldSelector": selector}},
    ]


def test_only_status_patches_outlive_an_error():
    def fail(ctx):
        ctx.values.set("m.x", 1)
        ctx.metrics.add("runs")
        ctx.bindings.disable("tick")
        ctx.objects.merge_patch("Pod", "spec", {}, ignore_hook_error=True)
        ctx.objects.patch_status("Pod", "dropped", {}, ignore_hook_error=False)
        ctx.objects.patch_status("Pod", "kept", {"phase": "Failed"})
        raise OSError("no")

    result = run(fail, values={"m": {}})
    assert (result.values, result.metrics, result.binding_actions) == ({"m": {}}, [], [])
    assert [operation["name"] for operation in result.operations] == ["kept"]
    assert isinstance(result.error, OSError)


def test_snapshots_in_a_test_behave_as_in_a_real_run():
    seen = []

    def look(ctx):
        seen.append(ctx.snapshots["pods"])

    run(look)
    run(look, snapshots={"pods": [{"kind": "Pod"}, Entry(filter_result=1)]})
    assert seen == [[], [Entry({"kind": "Pod"}), Entry({}, 1)]]
    assert isinstance(run(look, events=[Event("onStartup")]).error, KeyError)
    with pytest.raises(ValueError, match="`pod`"):
        run(look, snapshots={"pod": []})


def test_a_webhook_must_answer():
    asked = [Event("a", "Validating", review={"request": {"operation": "DELETE", "object": None}})]
    denied = run(lambda ctx: ctx.admission.deny(ctx.admission.operation, warnings="careful"), events=asked)
    assert denied.admission == {"allowed": False, "message": "DELETE", "warnings": ["careful"]}
    assert "neither" in str(run(lambda ctx: None, events=asked).error)
    assert "Only a Mutating" in str(run(lambda ctx: ctx.admission.allow(changed={}), events=asked).error)
    failed = run(lambda ctx: ctx.conversion.fail("no"), events=[Event("c", "Conversion")])
    assert failed.conversion == {"failedMessage": "no"}


def test_hooks_under_test_do_not_share_their_libraries(tmp_path):
    source = "from modules_app.sdk import hook\nfrom lib.shared import NAME\n"
    source += "run = hook(on_startup=1)(lambda ctx: ctx.values.set('name', NAME))"
    search_path = list(sys.path)
    for name in ("a", "b"):
        (tmp_path / name / "lib").mkdir(parents=True)
        (tmp_path / name / "lib/shared.py").write_text(f"NAME = {name!r}")
        (tmp_path / name / "hook.py").write_text(source)
        assert testing.run(tmp_path / name / "hook.py").values == {"name": name}
    assert sys.path == search_path and not list(tmp_path.rglob("__pycache__"))

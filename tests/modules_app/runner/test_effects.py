"""What hooks write, and hooks written with each of the libraries."""

import shutil
import sys

import pytest

from tests.modules_app.support import chart, enabled, hook, sets, writes
from tests.support.custom_kinds import CRDS, definition, version
from tests.support.waiting import eventually

SCHEMAS = {
    "modules/m/openapi/config-values.yaml": """
        type: object
        properties:
          replicas: {type: integer, minimum: 1, default: 2}
          tls: {type: object, default: {}, properties: {mode: {type: string, default: strict}}}
    """,
    "modules/m/openapi/values.yaml": """
        x-extend: {schema: config-values.yaml}
        type: object
        properties:
          internal:
            type: object
            default: {}
            x-required-for-helm: [address]
            properties: {address: {type: string}, port: {type: integer, default: 80}}
    """,
}


def creates(platform, name):
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": platform.namespace}}
    return writes("KUBERNETES_PATCH_PATH", {"operation": "CreateOrUpdate", "object": {**body, "data": {"by": "hook"}}})


def test_schemas_fill_in_defaults_and_guard_patches_helm_and_the_config_map(platform):
    def address(value):
        return {"modules/m/hooks/h": hook(creates(platform, "made") + sets("/m/internal/address", value), beforeHelm=1)}

    closed_global = {
        "global-hooks/openapi/values.yaml": "{additionalProperties: false, properties: {x: {type: integer}}}",
        "global-hooks/x": hook(sets("/global/x", 1), onStartup=1),
    }
    platform.start(enabled("m"), chart("m"), SCHEMAS, closed_global, {"modules/m/values.yaml": "m: {replicas: 3}"})
    platform.error_of("m", "m.internal.address is required")

    platform.write(address(7))
    assert (
        "m/openapi/values.yaml" in platform.error_of("m", "The values patch of m/hooks/h: m.internal.address")["error"]
    )
    assert platform.cluster.config_map(platform.namespace, "made") is None

    platform.configure(m="tls: {mode: lax}")
    platform.write(address("10.0.0.1"))
    platform.module("m")
    values = {"replicas": 3, "tls": {"mode": "lax"}, "internal": {"address": "10.0.0.1", "port": 80}}
    assert platform.rendered("m") == {"m": values, "global": {"x": 1, "enabledModules": ["m"]}}
    assert platform.cluster.config_map(platform.namespace, "made") == {"by": "hook"}
    origins = {each["path"]: each for each in platform.api.get("/modules/m/values")["origins"]}
    assert {path: (each["kind"], each["source"]) for path, each in origins.items()} == {
        "/m/replicas": ("file", "m/values.yaml"),
        "/m/tls/mode": ("config", "ConfigMap"),
        "/m/internal/port": ("default", "m/openapi/values.yaml"),
        "/m/internal/address": ("hook", "m/hooks/h"),
        "/global/x": ("hook", "x"),
        "/global/enabledModules": ("quarterdeck", "Quarterdeck"),
    }
    effects = platform.api.get(f"/hook-runs/{origins['/m/internal/address']['run_id']}")["effects"]
    assert effects["values_patch"] == [{"op": "add", "path": "/m/internal/address", "value": "10.0.0.1"}]

    platform.configure(m="replicas: 0")
    platform.error_of("m", "key m: m.replicas must be at least 1")
    assert platform.api.get("/modules/m/values")["values"]["m"] == values
    platform.configure(mEnabled="false")
    platform.module("m", "disabled", error="")


def test_metrics_of_hooks_and_about_hooks(platform):
    written = writes(
        "METRICS_PATH",
        {"name": "seen", "add": 1, "labels": {"quote": 'a"b\\c\nd'}},
        {"name": "wait", "action": "observe", "value": 3, "buckets": [1, 5]},
    )
    each_thing = """jq -c '{group: "things", action: "expire"}, (.[-1].snapshots.things[].filterResult
        | {group: "things", name: "thing", set: 1, labels: {name: .}})' "$BINDING_CONTEXT_PATH" >> "$METRICS_PATH" """
    platform.put("a")
    platform.put("b")
    binding = platform.watching(jqFilter=".metadata.name", includeSnapshotsFrom=["things"])
    platform.start(enabled("m"), chart("m"), {"modules/m/hooks/h": hook(written + each_thing, kubernetes=[binding])})
    platform.settle()
    platform.delete("a")
    own = {"hook": "m/hooks/h", "module": "m"}
    eventually(lambda: [each.labels for each in platform.metrics("metrics/hooks")["thing"]] == [{"name": "b", **own}])
    platform.settle()
    found = platform.metrics("metrics/hooks")
    assert [(each.labels, each.value) for each in found["seen"]] == [({"quote": 'a"b\\c\nd', **own}, 2)]
    assert {each.labels["le"]: each.value for each in found["wait_bucket"]} == {"1": 0, "5": 2, "+Inf": 2}

    about = platform.metrics()
    labels = {**own, "binding": "things", "queue": "main", "activation": "Event"}
    assert (labels, 1) in [(each.labels, each.value) for each in about["addon_operator_module_hook_success_total"]]
    relied_on = """
        module_hook_errors_total module_hook_allowed_errors_total module_hook_run_seconds_count
        module_hook_run_user_cpu_seconds_sum module_hook_run_sys_cpu_seconds_sum module_hook_run_max_rss_bytes
        module_run_seconds_count module_run_errors_total module_helm_seconds_count helm_operation_seconds_count
        mm_module_info mm_module_enabled convergence_seconds convergence_total binding_count live_ticks
        tasks_queue_length task_wait_in_queue_seconds_total
    """
    assert [name for name in relied_on.split() if f"addon_operator_{name}" not in about] == []

    platform.configure(mEnabled="false")
    platform.module("m", "disabled")
    assert platform.metrics("metrics/hooks") == {}


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed.")
def test_hooks_written_with_the_shell_library_and_the_deckhouse_package(platform):
    binding = platform.watching(jqFilter=".data.colour", includeSnapshotsFrom=["things"])
    config = f"{{configVersion: v1, kubernetes: [{binding}]}}"
    shell = f"""
        #!/usr/bin/env bash
        source "$SHELL_LIB"
        function __config__() {{ echo "{config}"; }}
        function __on_kubernetes::things::synchronization() {{ values::set m.shell none; }}
        function __on_kubernetes::things::added() {{ values::set m.shell "$(context::get filterResult)"; }}
        hook::run "$@"
    """
    python = f"""
        #!{sys.executable}
        from deckhouse import hook

        def main(ctx):
            colours = [each["filterResult"] for each in ctx.snapshots["things"]]
            ctx.values["m"]["python"] = colours
            ctx.metrics.collect({{"name": "colours", "set": len(colours)}})
            metadata = {{"name": "made", "namespace": "{platform.namespace}"}}
            ctx.kubernetes.create_or_update({{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}})
            count = {{"data": {{"n": str(len(colours))}}}}
            ctx.kubernetes.merge_patch("ConfigMap", "{platform.namespace}", "made", count)

        hook.run(main, config="{config}")
    """
    platform.start(enabled("m"), chart("m"), {"modules/m/hooks/a.sh": shell, "modules/m/hooks/b.py": python})
    platform.module("m")
    assert platform.rendered("m")["m"] == {"shell": "none", "python": []}
    platform.put("thing", colour="red")
    eventually(lambda: platform.rendered("m")["m"] == {"shell": "red", "python": ["red"]})
    assert platform.cluster.config_map(platform.namespace, "made") == {"n": "1"}
    assert platform.metrics("metrics/hooks")["colours"][0].value == 1


def test_a_python_hook_switches_its_own_bindings_and_reports_its_failure_in_a_status(platform, cluster):
    group, here = f"{platform.namespace}.example.com", platform.namespace
    with_status = {
        **version(status={"type": "object", "x-kubernetes-preserve-unknown-fields": True}),
        "subresources": {"status": {}},
    }
    source = f"""
        from modules_app.sdk import Context, Kubernetes, hook

        @hook(kubernetes=[
            Kubernetes("crd", "CustomResourceDefinition", names=["widgets.{group}"], jq_filter=".metadata.name"),
            Kubernetes("widgets", "Secret", namespaces=["{here}"], disabled=True, jq_filter=".metadata.name"),
        ])
        def run(ctx: Context) -> None:
            if ctx.snapshots["crd"]:
                ctx.bindings.update("widgets", kind="Widget", api_version="{group}/v1")
            else:
                ctx.bindings.disable("widgets")
            names = [each.filter_result for each in ctx.snapshots["widgets"] if ctx.snapshots["crd"]]
            ctx.values.set("m.internal.widgets", names)
            if "bent" in names:
                where = {{"namespace": "{here}", "api_version": "{group}/v1"}}
                ctx.objects.patch_status("Widget", "bent", {{"error": "it is bent"}}, **where)
                raise ValueError("a bent widget")
    """
    platform.start(enabled("m"), chart("m"), {"modules/m/hooks/widgets.py": source})
    platform.module("m")
    assert [binding["state"] for binding in platform.hook("widgets.py")["bindings"]] == ["active", "disabled"]

    cluster.api.create(CRDS, definition(group, "Widget", with_status))
    cluster.kubectl("wait", "--for=condition=Established", f"crd/widgets.{group}")
    widgets = f"/apis/{group}/v1/namespaces/{here}/widgets"
    cluster.api.create(widgets, {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "straight"}})
    eventually(lambda: platform.rendered("m")["m"] == {"internal": {"widgets": ["straight"]}})

    cluster.api.create(widgets, {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "bent"}})
    platform.error_of("m", "ValueError: a bent widget")
    assert cluster.api.get(f"{widgets}/bent")["status"] == {"error": "it is bent"}
    assert platform.api.get("/modules/m/values")["values"]["m"] == {"internal": {"widgets": ["straight"]}}

    cluster.api.delete(f"{CRDS}/widgets.{group}")
    eventually(lambda: platform.hook("widgets.py")["bindings"][1]["state"] == "disabled")
    platform.module("m", hook_errors={})
    assert platform.rendered("m")["m"] == {"internal": {"widgets": []}}

"""`kubernetes` bindings against the real API server."""

import json

from project.common import yaml
from tests.modules_app.support import enabled, hook
from tests.support.custom_kinds import CRDS, definition
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


def names(entries):
    return [entry["object"]["metadata"]["name"] for entry in entries]


def test_a_hook_gets_its_synchronization_then_events_and_snapshots(platform):
    for name in ("b", "a-z", "aa"):
        platform.put(name, colour="red")
    platform.put("unlabelled", {})
    platform.start(
        enabled("m"),
        {
            "modules/m/hooks/all": hook(onStartup=1, beforeHelm=1, kubernetes=[platform.watching(kind="CM")]),
            "modules/m/hooks/filtered": hook(
                kubernetes=[platform.watching(jqFilter=".data.colour", keepFullObjectsInMemory=False)]
            ),
            "modules/m/hooks/quiet": hook(
                kubernetes=[
                    platform.watching("kept", executeHookOnEvent=[], executeHookOnSynchronization=False),
                    platform.watching("gone", executeHookOnEvent=["Deleted"], includeSnapshotsFrom=["kept"]),
                ]
            ),
            "modules/m/hooks/grouped": hook(kubernetes=[platform.watching(name, group="g") for name in ("x", "y")]),
            "modules/m/hooks/old": hook(
                configVersion=None,
                onKubernetesEvent=[
                    {
                        "kind": "configmap",
                        "event": ["add", "delete"],
                        "selector": {"matchLabels": {"watched": "yes"}},
                        "namespaceSelector": {"matchNames": [platform.namespace]},
                    }
                ],
            ),
        },
    )
    platform.module("m")
    startup, synchronization, before_helm = platform.contexts("all")
    assert startup == {"binding": "onStartup"}
    assert (synchronization["binding"], synchronization["type"]) == ("things", "Synchronization")
    assert names(synchronization["objects"]) == ["a-z", "aa", "b"]
    assert {(each["object"]["apiVersion"], each["object"]["kind"]) for each in synchronization["objects"]} == {
        ("v1", "ConfigMap")
    }
    assert before_helm == {"binding": "beforeHelm", "snapshots": {"things": synchronization["objects"]}}
    assert platform.contexts("filtered") == [{**synchronization, "objects": [{"filterResult": "red"}] * 3}]
    both = dict.fromkeys("xy", synchronization["objects"])
    assert platform.contexts("grouped") == [{"binding": "y", "type": "Group", "groupName": "g", "snapshots": both}]
    assert [run["hook"] for run in platform.runs()] == ["all", "all", "filtered", "grouped", "quiet", "all"]

    platform.put("c", colour="red")
    platform.put("c", size="large")
    platform.put("c", colour="blue")
    platform.delete("b")
    expected = [("Added", "c"), ("Modified", "c"), ("Modified", "c"), ("Deleted", "b")]
    eventually(lambda: platform.events("all") == expected and len(platform.contexts("old")) == 2)
    eventually(lambda: platform.events("quiet") and len(platform.contexts("filtered")) == 4)
    assert platform.contexts("filtered")[1:] == [
        {"binding": "things", "type": "Event", "watchEvent": event, "filterResult": colour}
        for event, colour in (("Added", "red"), ("Modified", "blue"), ("Deleted", "red"))
    ]
    assert platform.events("quiet") == [("Deleted", "b")]
    eventually(lambda: names(platform.contexts("grouped")[-1]["snapshots"]["x"]) == ["a-z", "aa", "c"])
    assert platform.contexts("old") == [
        {
            "binding": "onKubernetesEvent",
            "resourceEvent": event,
            "resourceNamespace": platform.namespace,
            "resourceKind": "ConfigMap",
            "resourceName": name,
        }
        for event, name in (("add", "c"), ("delete", "b"))
    ]


def test_selectors_and_namespaces_that_gain_or_lose_a_label(platform, cluster):
    def label(value):
        cluster.api.patch(f"/api/v1/namespaces/{platform.namespace}", {"metadata": {"labels": {"team": value}}})

    for name, tier in (("web", "front"), ("db", "back"), ("cache", None)):
        platform.put(name, {"watched": "yes", **({"tier": tier} if tier else {})})
    is_watched = {"key": "watched", "operator": "Exists"}
    selected = {
        "named": {"nameSelector": {"matchNames": ["web", "db", "absent"]}},
        "in": {"labelSelector": {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["back"]}]}},
        "without": {"labelSelector": {"matchExpressions": [is_watched, {"key": "tier", "operator": "DoesNotExist"}]}},
        "field": {"fieldSelector": {"matchExpressions": [{"field": "metadata.name", "operator": "!=", "value": "db"}]}},
    }
    bindings = [platform.watching(name, **options) for name, options in selected.items()]
    bindings.append({"name": "cluster", "kind": "ns", "nameSelector": {"matchNames": ["default"]}})
    by_label = {"labelSelector": {"matchLabels": {"team": platform.namespace}}, "nameSelector": {"matchNames": ["no"]}}
    platform.start(
        enabled("m"),
        {
            "modules/m/hooks/picky": hook(kubernetes=bindings),
            "modules/m/hooks/teams": hook(kubernetes=[platform.watching(namespace=by_label)]),
        },
    )
    platform.module("m")
    assert {item["binding"]: names(item["objects"]) for item in platform.contexts("picky")} == {
        "named": ["db", "web"],
        "in": ["db"],
        "without": ["cache"],
        "field": ["cache", "web"],
        "cluster": ["default"],
    }
    assert platform.contexts("teams")[0]["objects"] == []

    label(platform.namespace)
    eventually(lambda: sorted(platform.events("teams")) == [("Added", name) for name in ("cache", "db", "web")])
    label(None)
    eventually(lambda: sorted(platform.events("teams"))[3:] == [("Deleted", name) for name in ("cache", "db", "web")])
    assert platform.snapshot("teams") == {}


def test_equal_bindings_share_one_watch_which_ends_with_the_last(platform, cluster):
    def watches():
        text = cluster.api.open("GET", "/metrics", accept="text/plain").data.decode()
        lines = (line for line in text.splitlines() if line.startswith("apiserver_longrunning_requests"))
        return sum(float(line.split()[-1]) for line in lines if '"podtemplates"' in line and '"namespace"' in line)

    spellings = {"a": "PodTemplate", "b": "podtemplates", "c": "podtemplate"}
    hooks = {
        f"modules/{name}/hooks/h": hook(kubernetes=[platform.watching(kind=kind)]) for name, kind in spellings.items()
    }
    platform.start(enabled(*spellings), hooks)
    platform.settle()
    assert len(platform.runs()) == 3
    assert eventually(watches) == 1
    platform.configure(aEnabled="false", bEnabled="false", cEnabled="false")
    eventually(lambda: watches() == 0)


def test_an_object_deleted_while_the_watch_is_cut_leaves_the_snapshot(platform, cluster, tmp_path):
    platform.put("doomed")
    platform.put("reborn")
    kubeconfig = yaml.load_mapping(cluster.kubeconfig.read_bytes(), "")
    with Proxy(cluster.api.server) as proxy:
        kubeconfig["clusters"][0]["cluster"]["server"] = proxy.url
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        files = {"modules/m/hooks/h": hook(kubernetes=[platform.watching()])}
        platform.start(enabled("m"), files, KUBECONFIG=tmp_path / "kubeconfig")
        platform.module("m")
        proxy.go_down()
        platform.error_of("m", "binding things: Cannot reach the cluster")
        platform.delete("doomed")
        platform.delete("reborn")
        platform.put("reborn")
        assert set(platform.snapshot("h")) == {"doomed", "reborn"}
        proxy.come_back()
        eventually(lambda: platform.events("h") == [("Deleted", "doomed"), ("Deleted", "reborn"), ("Added", "reborn")])
        assert set(platform.snapshot("h")) == {"reborn"}
        platform.module("m", hook_errors={})


def test_no_change_is_lost_across_a_crash(platform):
    platform.put("before")
    platform.start(
        enabled("m"),
        {
            "modules/m/hooks/synced": hook(kubernetes=[platform.watching()]),
            "modules/m/hooks/events": hook(kubernetes=[platform.watching(executeHookOnSynchronization=False)]),
        },
    )
    platform.settle()
    assert platform.runs("events") == []
    platform.server.kill()
    platform.delete("before")
    platform.put("meanwhile")
    platform.server.start()
    eventually(lambda: platform.events("events") == [("Deleted", "before"), ("Added", "meanwhile")])
    eventually(lambda: [names(item["objects"]) for item in platform.contexts("synced")] == [["before"], ["meanwhile"]])


def test_bad_bindings_fail_alone_and_recover(platform, cluster):
    group = f"{platform.namespace}.example.com"
    platform.put("thing", number="seven")
    filters = {
        "spins": "until(false; .)",
        "hoards": "[range(1e9)]",
        "chokes": ".data.number | tonumber",
    }
    hooks = {
        f"modules/1-{name}/hooks/h": hook(kubernetes=[platform.watching(jqFilter=it)]) for name, it in filters.items()
    }
    hooks["modules/1-early/hooks/h"] = hook(kubernetes=[{"kind": "Widget", "apiVersion": f"{group}/v1"}])
    hooks["modules/2-sound/hooks/sound"] = hook(kubernetes=[platform.watching(jqFilter="$ENV")])
    platform.start(enabled(*filters, "early", "sound"), hooks)
    platform.module("sound")
    assert platform.contexts("sound")[0]["objects"][0]["filterResult"] == {}
    platform.error_of("spins", "2 s")
    platform.error_of("hoards", "1-hoards/hooks/h, binding things")
    assert "seven" not in platform.error_of("chokes", f"jqFilter failed on {platform.namespace}/thing")["error"]
    assert platform.error_of("early", "Widget")["phase"] == "WaitForSynchronization"
    assert platform.runs("h") == []

    platform.configure(spinsEnabled="false", hoardsEnabled="false")
    platform.put("thing", number="7")
    cluster.api.create(CRDS, definition(group))
    platform.module("early", hook_errors={})
    platform.module("chokes", hook_errors={})
    platform.module("spins", "disabled")

    platform.put("thing", number="eight")
    eventually(lambda: platform.module("chokes")["hook_errors"])
    platform.put("thing", number="9")
    eventually(lambda: platform.snapshot("chokes/hooks/h")["thing"]["filterResult"] == 9)
    platform.module("chokes", hook_errors={})


def test_a_burst_arrives_whole_and_in_order(platform):
    binding = platform.watching(jqFilter=".data.n", keepFullObjectsInMemory=False, queue="burst")
    platform.start(enabled("m"), {"modules/m/hooks/h": hook(kubernetes=[binding])})
    platform.module("m")
    for number in range(400):
        platform.put(f"thing-{number % 3}", n=str(number))
    eventually(lambda: [item["filterResult"] for item in platform.contexts("h")[1:]] == [str(n) for n in range(400)])
    assert len(platform.runs("h")) < 400

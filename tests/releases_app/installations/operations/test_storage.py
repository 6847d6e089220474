"""Volumes, removals and deletion, on a real API server with simulated pods."""

from releases_app.installations import crd
from releases_app.installations.observed.live import Live, path_of
from releases_app.installations.observed.objects import KINDS
from releases_app.installations.plan import differences, dry_runs
from tests.releases_app.installations.site import PREFIX, actions, manifest, pod_name, serving
from tests.support.waiting import eventually

CLAIM = "PersistentVolumeClaim"


def with_claim(document, **spec):
    document["spec"]["templates"]["volumeClaimTemplates"][0]["spec"].update(spec)
    return document


def sizes(site):
    return {each["spec"]["resources"]["requests"]["storage"] for each in site.cluster.api.items(site.at(CLAIM))}


def test_a_volume_grows_in_place_and_never_shrinks(site):
    site.roll_out(manifest(size="10Gi"))
    claims, pods = site.uids(CLAIM), site.uids("Pod")
    host = site.preview(manifest(size="30Gi"))["hosts"][0]
    assert host["action"] == "reload" and "grows from 10Gi to 30Gi" in " ".join(host["reasons"])
    with site.watching_pods() as states:
        site.roll_out(manifest(size="30Gi"))
    assert all(serving(pods) == {"0-0", "0-1"} for pods in states)
    template = site.get("StatefulSet", "chi-db-main-0-0")["spec"]["volumeClaimTemplates"][0]
    assert template["spec"]["resources"]["requests"]["storage"] == "30Gi"
    assert any("cannot shrink" in note for note in site.preview(manifest(size="5Gi"))["notes"])
    site.roll_out(manifest(size="5Gi"))
    assert (sizes(site), site.uids(CLAIM), site.uids("Pod")) == ({"30Gi"}, claims, pods)


def test_a_class_that_cannot_expand_refuses_and_nothing_changes(site):
    site.roll_out(with_claim(manifest(size="10Gi"), storageClassName="sandbox-fixed"))
    before = [site.uids(kind) for kind in (CLAIM, "Pod", "StatefulSet")]
    grown = with_claim(manifest(size="30Gi", image="server:2"), storageClassName="sandbox-fixed")
    assert "resize" in site.preview(grown)["refusals"][0]["message"]
    site.kubectl_apply(grown)
    assert "resize" in site.reaches("Aborted")["error"]
    assert ([site.uids(kind) for kind in (CLAIM, "Pod", "StatefulSet")], sizes(site)) == (before, {"10Gi"})


def test_requests_about_one_claim_fail_and_the_claim_stays(site, faulty):
    site.roll_out(manifest())
    claims = site.uids(CLAIM)
    for fails in (
        lambda path: "/data-chi-db-main-0-1-0" in path,
        lambda path: f"{site.namespace}/persistentvolumeclaims" in path,
    ):
        faulty.fails = lambda method, path, fails=fails: fails(path)
        site.kubectl_apply(manifest(size=f"{2 + len(site.operations())}Gi"))
        if not fails(site.at(CLAIM)):
            eventually(lambda: "injected failure" in site.operations()[0]["error"])
        eventually(lambda: "injected failure" in site.api.get(site.path)["reason"])
        faulty.fails = lambda method, path: False
        site.reaches("Completed")
    assert (site.uids(CLAIM), len(sizes(site))) == (claims, 1)
    assert not [path for method, path in faulty.writes if method == "DELETE" and f"{site.namespace}/persistent" in path]


def test_an_installation_that_cannot_be_read_says_so_until_it_can(site, faulty):
    site.roll_out(manifest())
    site.shows(state="completed")
    faulty.fails = lambda method, path: f"{site.namespace}/persistentvolumeclaims" in path
    eventually(lambda: "last seen. The cluster answered 500: injected failure" in site.api.get(site.path)["reason"])
    faulty.fails = lambda method, path: False
    eventually(lambda: site.api.get(site.path)["reason"] == "")


def test_a_service_update_that_fails_once_is_retried_in_place(site, faulty):
    def exposed(port):
        service = {"name": "front", "spec": {"type": "NodePort", "ports": [{"name": "http", "port": port}]}}
        return manifest(
            1, 1, defaults={"templates": {"serviceTemplate": "front"}}, templates={"serviceTemplates": [service]}
        )

    site.roll_out(exposed(80))
    before, failures = site.get("Service", "clickhouse-db"), [True]
    faulty.fails = lambda method, path: (
        method == "PUT" and path.endswith("/clickhouse-db") and failures and failures.pop()
    )
    assert site.roll_out(exposed(81))["failures"] == 1
    after = site.get("Service", "clickhouse-db")
    assert (after["metadata"]["uid"], after["spec"]["clusterIP"]) == (
        before["metadata"]["uid"],
        before["spec"]["clusterIP"],
    )
    assert after["spec"]["ports"] == [{**before["spec"]["ports"][0], "port": 81, "targetPort": 81}]


def test_a_misplaced_retain_warns_and_keeps_the_volume(site):
    site.roll_out(manifest())
    claims, smaller = site.uids(CLAIM), with_claim(manifest(1, 1), reclaimPolicy="Retain")
    plan = site.preview(smaller)
    assert (actions(plan)["0-1"], plan["losses"]) == ("remove", [])
    assert any("reclaimPolicy" in note for note in plan["notes"])
    site.roll_out(smaller)
    assert (site.uids(CLAIM), list(site.uids("StatefulSet"))) == (claims, ["chi-db-main-0-0"])
    deleted = site.api.succeeded(site.api.post(f"{site.path}/delete"))
    assert deleted["steps"][-1]["note"].endswith(f". Kept the PersistentVolumeClaims {', '.join(claims)}.")
    assert site.uids(CLAIM) == claims


def test_a_renamed_cluster_shows_its_loss_and_waits_for_approval(site):
    site.roll_out(manifest(1, 1))
    before, renamed = site.uids("StatefulSet"), manifest(1, 1, cluster="other")
    plan = site.preview(renamed)
    assert [(each["cluster"], each["action"]) for each in plan["hosts"]] == [("other", "add"), ("main", "remove")]
    assert [each["name"] for each in plan["losses"]] == ["data-chi-db-main-0-0-0"]
    site.kubectl_apply(renamed)
    operation = site.awaiting_approval()
    site.shows(state="needs approval")
    site.reaches("InProgress")
    assert site.uids("StatefulSet") == before
    site.api.succeeded(site.steer(operation, "approve"))
    assert list(site.uids("StatefulSet")) == ["chi-db-other-0-0"]
    eventually(lambda: list(site.uids(CLAIM)) == ["data-chi-db-other-0-0-0"])
    assert not [
        name for kind in ("Service", "ConfigMap", "PodDisruptionBudget") for name in site.uids(kind) if "main" in name
    ]


def test_an_unused_claim_template_warns_of_no_durable_storage(site):
    document = manifest(1, 1)
    del document["spec"]["defaults"]["templates"]["dataVolumeClaimTemplate"]
    notes = " ".join(site.preview(document)["notes"])
    assert "volumeClaimTemplates" in notes and "durable" in notes


def test_a_removed_host_can_leave_its_volume_behind_and_take_it_up_again(site):
    site.roll_out(manifest())
    claims = site.uids(CLAIM)
    site.submit(manifest(1, 1))
    done = site.api.succeeded(site.steer(site.awaiting_approval(), "skip"))
    assert {step["name"]: step["note"] for step in done["steps"]}["remove"] == (
        "Deleted the StatefulSet chi-db-main-0-1; the Service chi-db-main-0-1; "
        "the ConfigMap chi-db-deploy-confd-main-0-1. Kept the PersistentVolumeClaim data-chi-db-main-0-1-0."
    )
    assert site.get(CLAIM, "data-chi-db-main-0-1-0")["metadata"]["labels"][f"{PREFIX}reclaimPolicy"] == "Retain"
    assert (site.pod("0-1"), site.resource()["status"]["hostsDeleted"]) == (None, 1)
    site.roll_out(manifest())
    assert site.uids(CLAIM) == claims and site.is_in_traffic("0-1")


def test_a_replaced_claim_is_noticed_also_while_a_rollout_is_paused(site):
    site.roll_out(manifest(2, 2))
    operation = site.submit(manifest(2, 2, holds=True))
    site.is_holding("0-0")
    site.steer(operation, "pause")
    site.shows(state="paused")
    site.lose_volume("1-1")
    site.host_shows("1-1", health="degraded", in_traffic=False)
    eventually(
        lambda: (site.pod("1-1") or {"metadata": {}})["metadata"].get("labels", {}).get(f"{PREFIX}ready") == "no"
    )
    site.steer(operation, "resume")
    for host in ("0-0", "0-1", "1-1", "1-0"):
        site.is_holding(host)
        site.release(host)
    site.api.succeeded(operation)
    assert site.is_in_traffic("1-1")


def test_a_claim_whose_volume_is_lost_is_made_anew(site):
    site.roll_out(manifest())
    claim = site.get(CLAIM, name := f"data-{pod_name('0-0')}")
    volume = f"/api/v1/persistentvolumes/{claim['spec']['volumeName']}"
    site.cluster.api.delete(volume)
    site.cluster.api.patch(volume, {"metadata": {"finalizers": None}})
    eventually(lambda: site.uids(CLAIM).get(name) not in (None, claim["metadata"]["uid"]))
    site.settles()
    assert site.is_in_traffic("0-0")


def test_a_claim_that_was_bound_since_it_was_read_is_not_refused(cluster, namespace):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}}
    wanted = {"apiVersion": "v1", "kind": CLAIM, "metadata": {"name": "data"}, "spec": spec}
    unbound = cluster.api.create(path_of(CLAIM, namespace), wanted)
    seen = Live.of(cluster.api, namespace, "db", None, {kind: [] for kind in KINDS} | {CLAIM: [unbound]})
    cluster.api.patch(path_of(CLAIM, namespace, "data"), {"spec": {"volumeName": "chosen"}})

    difference = dry_runs.find(seen, {**wanted, "metadata": {"name": "data", "labels": {"team": "a"}}})

    assert (difference.refusal, difference.action) == (None, differences.UPDATE)
    assert difference.body["spec"]["volumeName"] == "chosen"


def test_a_deleted_installation_runs_on_until_its_loss_is_approved(site):
    site.roll_out(manifest())
    site.cluster.api.delete(crd.path(site.namespace, "db"))
    operation = site.awaiting_approval()
    assert site.resource()["status"]["status"] == "Terminating" and site.is_in_traffic("0-0")
    site.api.succeeded(site.steer(operation, "approve"))
    assert site.resource() is None
    eventually(
        lambda: not [name for kind in (CLAIM, "StatefulSet", "Service", "Secret", "Pod") for name in site.uids(kind)]
    )
    eventually(lambda: site.api.http.get(site.path).status_code == 404)


def test_a_cancelled_request_to_delete_leaves_no_trace(site):
    site.roll_out(manifest(1, 1))
    site.api.post(f"{site.path}/delete")
    site.api.finished(site.steer(site.awaiting_approval(), "cancel"))
    site.shows(state="completed")
    assert "deletionTimestamp" not in site.resource()["metadata"] and site.reaches("Completed")


def test_an_orphaning_delete_keeps_the_hosts_and_a_deleted_namespace_waits_for_nobody(site):
    site.roll_out(manifest())
    pods = site.uids("Pod")
    site.cluster.api.delete(crd.path(site.namespace, "db"), {"propagationPolicy": "Orphan"})
    eventually(lambda: site.resource() is None)
    site.roll_out(manifest())
    assert site.uids("Pod") == pods
    site.cluster.api.patch(
        namespace := f"/api/v1/namespaces/{site.namespace}", {"metadata": {"finalizers": ["test/hold"]}}
    )
    site.cluster.api.delete(namespace)
    eventually(lambda: site.resource() is None)


def test_a_lone_host_that_moves_to_another_claim_waits_for_approval_even_if_the_old_one_is_retained(site):
    site.roll_out(manifest(1, 1))
    moved = manifest(1, 1, defaults={"templates": {"dataVolumeClaimTemplate": "other"}})
    old = moved["spec"]["templates"]["volumeClaimTemplates"][0]
    moved["spec"]["templates"]["volumeClaimTemplates"].append({**old, "name": "other"})
    assert ["No other replica" in each["reason"] for each in site.preview(moved)["losses"]] == [True]
    old["reclaimPolicy"] = "Retain"
    assert ["empty volume" in each["reason"] for each in site.preview(moved)["losses"]] == [True]


def test_a_host_that_is_to_go_stands_in_while_the_one_that_stays_restarts(site):
    site.roll_out(manifest())
    site.submit(manifest(1, 1, holds=True))
    operation = site.steer(site.awaiting_approval(), "approve")
    site.is_holding("0-0")
    eventually(lambda: "chi-db-main-0-1<" in remote_servers(site))
    assert site.is_in_traffic("0-1")
    site.release("0-0")
    site.api.succeeded(operation)
    assert "chi-db-main-0-1<" not in remote_servers(site)


def remote_servers(site):
    return site.get("ConfigMap", "chi-db-common-configd")["data"]["chop-generated-remote_servers.xml"]


def test_a_repair_does_not_revive_a_cancelled_rollout(site):
    site.roll_out(manifest(1, 1))
    site.kubectl_apply(manifest(1, 1, cluster="other"))
    site.api.finished(site.steer(site.awaiting_approval(), "cancel"))
    site.cluster.api.delete(site.at("Service", "clickhouse-db"))
    eventually(lambda: site.get("Service", "clickhouse-db"))
    repair = site.api.succeeded(site.operations()[0])
    site.shows(state="aborted", operation_id=repair["id"])


def test_a_repair_does_not_revive_a_rollout_that_was_cancelled_before_its_start(site):
    site.roll_out(manifest(1, 1))
    pods, scope = site.uids("Pod"), f"default/{site.namespace}"
    freeze = site.api.post("/freezes", {"reason": "Stocktaking", "scope": scope}, 201)
    site.kubectl_apply(manifest(1, 1, image="server:2"))
    held = eventually(lambda: next((each for each in site.operations() if "freeze" in each["reason"]), None))
    assert not site.api.finished(site.steer(held, "cancel"))["started_at"]
    site.api.http.delete(f"/freezes/{freeze['id']}").raise_for_status()
    site.cluster.api.delete(site.at("Service", "clickhouse-db"))
    eventually(lambda: site.get("Service", "clickhouse-db"))
    repair = site.api.succeeded(next(each for each in site.operations() if each["title"].startswith("Repair")))
    site.shows(state="aborted", operation_id=repair["id"])
    assert site.uids("Pod") == pods

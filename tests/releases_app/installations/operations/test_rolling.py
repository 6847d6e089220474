"""Rollouts on a real API server, with simulated pods."""

import json
from urllib.parse import unquote_plus

from tests.releases_app.installations.site import PREFIX, actions, always_served, manifest, restarts
from tests.support.waiting import eventually


def settings(**values):
    return {"settings": values}


def test_a_new_installation_fans_out_fully_and_reports_as_upstream_does(site):
    plan = site.preview(manifest(2, 2, holds=True))
    assert {(each["action"], each["wave"]) for each in plan["hosts"]} == {("add", 1)}
    assert site.resource() is None
    site.kubectl_apply(manifest(2, 2, holds=True, taskID="first"))
    site.is_holding("0-0", "0-1", "1-0", "1-1")
    site.release("0-0")
    site.shows(state="rolling out", hosts_completed=1, hosts_total=4)
    site.release("0-1", "1-0", "1-1")
    status = site.reaches("Completed")
    counts = [status[field] for field in ("clusters", "shards", "hosts", "hostsAdded", "hostsCompleted")]
    assert counts == [1, 2, 4, 4, 4]
    assert (status["taskID"], status["taskIDsStarted"], status["taskIDsCompleted"]) == ("first", ["first"], ["first"])
    assert status["endpoint"] == f"clickhouse-db.{site.namespace}.svc.cluster.local"
    assert status["hostsWithTablesCreated"] == status["fqdns"]
    assert site.resource()["metadata"]["finalizers"] == ["finalizer.clickhouseinstallation.altinity.com"]
    assert site.get("PodDisruptionBudget", "chi-db-main")
    site.shows(state="completed", health="healthy", hosts_completed=4)
    eventually(lambda: conditions(site) == {"Ready": "True", "Progressing": "False", "Degraded": "False"})
    assert {"ReconcileStarted", "CreateCompleted", "ProgressHostsCompleted", "ReconcileCompleted"} <= set(
        site.reasons()
    )


def conditions(site):
    return {each["type"]: each["status"] for each in site.resource()["status"].get("conditions", [])}


def test_an_unchanged_manifest_writes_nothing(site, faulty):
    site.roll_out(document := manifest(configuration={"users": {"ada/password": "correct horse"}}))
    eventually(lambda: conditions(site).get("Ready") == "True")
    plan = site.preview(document)
    assert (set(actions(plan).values()), plan["changes"], plan["values_diff"]) == ({"keep"}, [], "")
    faulty.writes.clear()
    site.roll_out(document)
    site.shows(state="completed")
    assert [path for _, path in faulty.writes if f"/{site.namespace}/" in path] == []
    assert len(site.operations()) == 2


def test_the_first_shard_goes_alone_and_the_others_within_the_limits(site, faulty):
    """Most looks read only the shards at work, which must cost the others no place in the configuration."""
    site.roll_out(manifest(5, 2))
    asked = []
    faulty.fails = lambda method, path: asked.append(unquote_plus(path))
    plan = site.preview(changed := manifest(5, 2, holds=True))
    assert [each["wave"] for each in plan["hosts"]] == [1, 2, 3, 4, 3, 4, 3, 4, 5, 6]
    with site.watching_pods() as states:
        operation = site.submit(changed, plan=plan["id"])
        for wave in (["0-0"], ["0-1"], ["1-0", "2-0", "3-0"], ["1-1", "2-1", "3-1"], ["4-0"], ["4-1"]):
            site.is_holding(*wave)
            shared = str(site.get("ConfigMap", "chi-db-common-configd")["data"])
            assert all(f"chi-db-main-{host}<" in shared for host in actions(plan))
            site.release(*wave)
        site.api.succeeded(operation)
    assert always_served(states, 5)
    assert sorted(restarts(states)) == sorted(actions(plan))
    assert any("shard notin (1,2,3,4)" in path for path in asked)
    # In the preview, when it is asked for, and before it is saved. The step that accepts it has those answers.
    assert sum(f"{site.namespace}/pods?dryRun" in path for path in asked) == 3 * 10
    assert not [path for path in asked if "/services/chi-db-main" in path]


def test_a_shard_that_is_not_being_read_is_still_repaired(site):
    site.roll_out(manifest(3, 2))
    document = manifest(3, 2)
    held = {**manifest(holds=True)["spec"]["templates"]["podTemplates"][0], "name": "held"}
    document["spec"]["templates"]["podTemplates"].append(held)
    document["spec"]["configuration"]["clusters"][0]["layout"]["shards"] = [{"templates": {"podTemplate": "held"}}]
    operation = site.submit(document)
    site.is_holding("0-0")
    claim = site.uids("PersistentVolumeClaim")[name := "data-chi-db-main-2-1-0"]

    site.lose_volume("2-1")

    site.host_shows("2-1", action="rebuild")
    for host in ("0-0", "0-1"):
        site.is_holding(host)
        site.release(host)
    site.api.succeeded(operation)
    assert site.is_in_traffic("2-1") and site.uids("PersistentVolumeClaim")[name] != claim


def test_image_and_settings_in_one_edit_are_one_restart(site):
    site.roll_out(manifest())
    changed = manifest(image="server:2", configuration=settings(mark_cache_size=1))
    reasons = " ".join(site.preview(changed)["hosts"][0]["reasons"])
    assert "containers.clickhouse.image" in reasons and "settings/mark_cache_size" in reasons
    with site.watching_pods() as states:
        site.roll_out(changed)
    assert restarts(states) == ["0-0", "0-1"]
    assert site.pod("0-1")["spec"]["containers"][0]["image"] == "server:2"
    assert "mark_cache_size" in json.dumps(site.get("ConfigMap", "chi-db-common-configd"))


def test_only_what_is_read_at_the_start_restarts_a_host(site):
    site.roll_out(manifest(1, 1))
    pods = site.uids("Pod")
    reloaded = manifest(
        1, 1, taskID="2", configuration={**settings(max_concurrent_queries=5), "users": {"a/password": "x"}}
    )
    assert actions(site.preview(reloaded)) == {"0-0": "reload"}
    site.roll_out(reloaded)
    assert site.uids("Pod") == pods
    for document in (manifest(1, 1, configuration=settings(mark_cache_size=1)), reloaded):
        [host] = site.preview(document)["hosts"]
        assert (host["action"], host["downtime"]) == ("restart", True)
        site.roll_out(document)
        assert pods != (pods := site.uids("Pod"))


def test_a_restart_in_the_spec_is_served_once_for_each_task(site):
    site.roll_out(manifest())
    with site.watching_pods() as states:
        site.roll_out(manifest(restart="RollingUpdate"))
        site.roll_out(manifest(restart="RollingUpdate", configuration={"users": {"ada/password": "x"}}))
        assert restarts(states) == ["0-0", "0-1"]
        site.roll_out(manifest(restart="RollingUpdate", taskID="again"))
        site.roll_out(manifest())
        site.api.succeeded(site.api.post(f"{site.path}/restart"))
    assert restarts(states) == ["0-0", "0-1"] * 3


def test_stop_keeps_all_but_the_pods_and_the_service_and_suspend_holds_changes(site):
    site.roll_out(manifest())
    claims = site.uids("PersistentVolumeClaim")
    site.api.succeeded(site.api.post(f"{site.path}/stop"))
    assert (site.uids("Pod"), site.get("Service", "clickhouse-db")) == ({}, None)
    site.shows(state="stopped", health="")
    site.roll_out(manifest(suspend="Yes", stop="yes"))
    assert "not applied" not in site.shows(state="suspended")["reason"]
    assert "is suspended" in site.api.post(f"{site.path}/restart", status=409)["detail"]
    start = site.api.finished(site.api.post(f"{site.path}/start"))
    assert (start["state"], start["error"].partition(":")[0]) == ("failed", "Saved, but not applied")
    eventually(lambda: "saved, but not applied" in site.shows(state="suspended", hosts_completed=0)["reason"])
    assert site.uids("Pod") == {}
    site.roll_out(manifest())
    assert site.is_in_traffic("0-0") and site.is_in_traffic("0-1") and site.get("Service", "clickhouse-db")
    assert site.uids("PersistentVolumeClaim") == claims


def test_a_host_waits_for_a_sibling_that_serves_and_an_unready_pod_degrades(site):
    site.roll_out(manifest())
    pod, down = site.pod("0-1"), {"type": "Ready", "status": "False"}
    hold = {"metadata": {"annotations": {"sandbox.quarterdeck.io/start-seconds": "3600"}}}
    site.cluster.api.patch(site.at("Pod", pod["metadata"]["name"]), hold)
    site.cluster.api.patch(site.at("Pod", pod["metadata"]["name"]) + "/status", {"status": {"conditions": [down]}})
    assert "0-1" in site.shows(state="completed", health="degraded")["health_reason"]
    eventually(lambda: conditions(site) == {"Ready": "False", "Progressing": "False", "Degraded": "True"})
    document, first = manifest(), site.pod("0-0")["metadata"]["uid"]
    document["spec"]["configuration"]["clusters"][0]["layout"] = {
        "shards": [{"replicas": [settings(mark_cache_size=1), {}]}]
    }
    operation = site.submit(document)
    assert "No other replica" in site.host_shows("0-0", step="check", in_traffic=True)["reason"]
    assert site.pod("0-0")["metadata"]["uid"] == first
    site.release("0-1")
    site.api.succeeded(operation)
    assert site.pod("0-0")["metadata"]["uid"] != first


def test_a_rollout_is_paused_resumed_cancelled_and_taken_back(site):
    site.roll_out(manifest(2, 2))
    untouched = {name: uid for name, uid in site.uids("Pod").items() if "main-1" in name}
    operation = site.submit(manifest(2, 2, image="server:2", holds=True))
    site.is_holding("0-0")
    site.steer(operation, "pause")
    assert "Resume or cancel" in site.shows(state="paused")["reason"]
    site.release("0-0")
    eventually(lambda: site.is_in_traffic("0-0"))
    assert site.held() == []
    site.steer(operation, "resume")
    site.is_holding("0-1")
    site.steer(operation, "cancel")
    assert "Cancelled by token:admin" in site.reaches("Aborted")["error"]
    site.shows(state="aborted", can_go_back=True)
    plan = site.api.preview(f"{site.path}/go-back")
    assert [(each["action"], each["wave"]) for each in plan["hosts"]] == [
        ("restart", 2),
        ("restart", 1),
        *[("keep", None)] * 2,
    ]
    with site.watching_pods() as states:
        site.api.succeeded(site.api.post(f"{site.path}/go-back"))
    assert (restarts(states), always_served(states, 2)) == (["0-1", "0-0"], True)
    assert site.resource()["spec"] == manifest(2, 2)["spec"]
    assert untouched.items() <= site.uids("Pod").items()


def test_an_edit_takes_over_from_a_rollout_that_is_stuck(site):
    site.roll_out(manifest())
    stuck = site.submit(manifest(holds=True))
    site.is_holding("0-0")
    site.kubectl_apply(manifest(image="server:3") | {"metadata": {"name": "db", "labels": {"team": "data"}}})
    site.reaches("Completed")
    assert site.api.finished(stuck)["superseded_by_id"]
    assert site.pod("0-1")["metadata"]["labels"]["team"] == "data"
    site.roll_out(manifest(image="server:3"))
    assert "team" not in site.get("Service", "clickhouse-db")["metadata"]["labels"]


def test_an_edited_template_waits_for_the_next_rollout(site):
    def template(image):
        templates = {"podTemplates": manifest(image=image)["spec"]["templates"]["podTemplates"]}
        head = {"kind": "ClickHouseInstallationTemplate", "metadata": {"name": "version"}}
        return manifest() | head | {"spec": {"templates": templates}}

    document = manifest(1, 1, useTemplates=[{"name": "version"}])
    del document["spec"]["templates"]["podTemplates"]
    site.roll_out(f"{json.dumps(template('server:1'))}\n---\n{json.dumps(document)}")
    pods = site.uids("Pod")
    site.roll_out(template("server:2"))
    assert "Reconcile it" in site.shows(has_unapplied_changes=True, state="completed")["reason"]
    site.cluster.api.delete(site.at("Service", "clickhouse-db"))
    eventually(lambda: site.get("Service", "clickhouse-db"))
    site.settles()
    assert site.uids("Pod") == pods
    site.api.succeeded(site.api.post(f"{site.path}/reconcile"))
    assert site.pod("0-0")["spec"]["containers"][0]["image"] == "server:2"


def test_drift_is_repaired_and_foreign_labels_stay(site):
    site.roll_out(manifest())
    patch, files = site.cluster.api.patch, site.get("ConfigMap", "chi-db-deploy-confd-main-0-0")["data"]
    patch(
        site.at("Service", "clickhouse-db"), {"metadata": {"labels": {"theirs": "1"}}, "spec": {"selector": {"x": "y"}}}
    )
    patch(site.at("ConfigMap", "chi-db-deploy-confd-main-0-0"), {"data": {"extra.xml": "<yandex/>"}})
    patch(site.at("StatefulSet", "chi-db-main-0-1"), {"spec": {"replicas": 0}})
    first = site.pod("0-0")["metadata"]["uid"]

    def repaired():
        assert site.get("StatefulSet", "chi-db-main-0-1")["spec"]["replicas"] == 1
        assert site.get("ConfigMap", "chi-db-deploy-confd-main-0-0")["data"] == files
        return "x" not in site.get("Service", "clickhouse-db")["spec"]["selector"]

    eventually(repaired)
    site.settles()
    assert site.get("Service", "clickhouse-db")["metadata"]["labels"]["theirs"] == "1"
    assert (site.operations()[0]["kind"], site.pod("0-0")["metadata"]["uid"]) == ("installation.repair", first)


def test_bad_input_is_refused_with_its_path_and_touches_nothing(site, faulty):
    site.roll_out(manifest())
    secret = {"valueFrom": {"secretKeyRef": {"name": "later", "key": "password"}}}
    bad = {
        "spec.defaults.templates.podTemplate": manifest(defaults={"templates": {"podTemplate": "typo"}}),
        "metadata.labels": manifest() | {"metadata": {"name": "db", "labels": {"team": "a b"}}},
        "ada/password": (waits := manifest(configuration={"users": {"ada/password": secret}})),
    }
    faulty.writes.clear()
    for path, document in bad.items():
        assert path in site.submit(document, 422)["detail"]
    misspelt = manifest()
    misspelt["spec"]["templates"]["podTemplates"][0]["spec"]["containers"][0]["imagePolicy"] = "Always"
    assert "imagePolicy" in site.preview(misspelt)["refusals"][0]["message"]
    assert "imagePolicy" in site.submit(misspelt, 422)["detail"]
    for document, cause in ((misspelt, "imagePolicy"), (waits, "ada/password")):
        site.kubectl_apply(document)
        eventually(lambda cause=cause: cause in site.reaches("Aborted")["error"])
    site.shows(state="invalid", health="healthy")
    written = {
        path.split("/")[-2] for _, path in faulty.writes if f"/{site.namespace}/" in path and "chi-storage" not in path
    }
    assert written <= {"db", site.namespace}  # its status, and events
    site.cluster.api.create(
        site.at("Secret"), {"metadata": {"name": "later"}, "stringData": {"password": "s3cret-word"}}
    )
    site.reaches("Completed")


def test_a_pod_that_the_cluster_would_refuse_is_found_before_the_old_one_goes(site):
    site.roll_out(manifest(1, 1))
    document = manifest(1, 1)
    document["spec"]["templates"]["podTemplates"][0]["spec"]["priorityClassName"] = "absent"
    assert "no PriorityClass" in site.submit(document, 422)["detail"]


def test_a_plan_hides_passwords_and_goes_stale(site):
    users = {"ada/password": "hunter2-hunter2", "bob/password_sha256_hex": "ab" * 32}
    codec = {"encryption_codecs/aes_128_gcm_siv/key": "0123456789abcdeX"}
    files = {"s3.xml": "<yandex><s3><secret_access_key>wJalrXUtnFEMI</secret_access_key></s3></yandex>"}
    site.roll_out(manifest(1, 1))
    document = manifest(1, 1, configuration={"users": users, "files": files, "settings": codec})
    plan = site.preview(document)
    assert "<secret:" in plan["values_diff"]
    site.roll_out(manifest(1, 1, taskID="meanwhile"))
    assert site.submit(document, 409, plan=plan["id"])["type"].endswith("stale-plan")
    operation = site.roll_out(document)
    shown = eventually(lambda: "ada" in json.dumps(found := site.api.get(site.path)) and found)
    text = json.dumps([plan, operation, shown])
    assert not [secret for secret in ("hunter2", "abababab", "wJalrX", "abcdeX") if secret in text]
    assert site.preview(shown["manifest"])["changes"] == []


def test_a_service_of_someone_else_is_not_taken(site):
    site.cluster.api.create(
        site.at("Service"), {"metadata": {"name": "clickhouse-db"}, "spec": {"ports": [{"port": 1}]}}
    )
    assert "does not belong" in site.submit(manifest(), 409)["detail"]
    assert f"{PREFIX}chi" not in site.get("Service", "clickhouse-db")["metadata"].get("labels", {})

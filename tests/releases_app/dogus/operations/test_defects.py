"""Mistakes that an operator for dogus can make, each as the right behaviour."""

import pytest

from project.kube.errors import ApiError
from tests.releases_app.dogus.estate import CRASHING, V1, V2, V3, needs, noting, opened
from tests.support.dogus import DATA, STARTUP, descriptor
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def estate(real_cluster, serve_for_module, tmp_path_factory):
    with opened(real_cluster, serve_for_module, tmp_path_factory.mktemp("dogus")) as estate:
        for name in ("crash", "wiki"):
            estate.provide_volume(name)
            estate.create(estate.publish(name, Volumes=[DATA]))
        estate.create(estate.publish("db", OptionalDependencies=needs("app")))
        estate.create(estate.publish("app", Dependencies=needs("db", f"<{V2}")))
        for name in ("dev", "force"):
            estate.create(estate.publish(name))
        yield estate


def test_an_upgrade_goes_on_after_a_crash_without_running_its_script_again(estate):
    script = f"{noting('pre')}; until [ -f /data/go ]; do sleep 0.1; done"
    estate.publish("crash", V2, Volumes=[DATA], scripts={"pre-upgrade": script})
    for name in ("crash", "wiki", "db", "app", "dev", "force"):
        estate.installed(name)
    estate.edit("crash", version=V2)
    eventually(lambda: estate.trace("crash"))

    estate.server.kill()
    (estate.folder / "crash/data/go").touch()
    estate.server.start()

    estate.installed("crash", V2)
    assert estate.trace("crash") == [f"pre in {V1}: {V1} {V2}"]
    assert [each["kind"] for each in estate.operations("crash")] == ["dogu.upgrade", "dogu.install"]


@pytest.fixture(scope="module")
def wiki(estate):
    """What was seen during an upgrade whose script fails at first, and whose new version is slow to start."""
    script = f"{noting('pre')}; [ -f /data/fixed ] || {{ echo 'no space left'; exit 3; }}"
    startup = STARTUP.replace("doguctl", "until [ -f /data/go ]; do sleep 0.1; done; doguctl")
    parts = {"scripts": {"pre-upgrade": script, "post-upgrade": noting("post")}, "files": {"startup.sh": startup}}
    estate.publish("wiki", V2, Volumes=[DATA], **parts)
    estate.installed("wiki")
    seen = {"old pods": estate.pods("wiki")}
    estate.edit("wiki", version=V2)
    seen["failed"] = estate.reaches("wiki", "failed")
    estate.settle()
    seen |= {"pods after failure": estate.pods("wiki"), "status": estate.find("dogus", "wiki")["status"]}
    seen["trace after failure"] = estate.trace("wiki")

    (estate.folder / "wiki/data/fixed").touch()
    seen["retry"] = retry = estate.api.post(estate.route("wiki", "retry"))
    eventually(lambda: "Not ready yet" in estate.api.get(f"/operations/{retry['id']}")["reason"], 120)
    seen |= {"starting": estate.reaches("wiki", "upgrading"), "starting pods": estate.pods("wiki")}
    (estate.folder / "wiki/data/go").touch()
    estate.installed("wiki", V2)
    return seen


def test_a_failing_pre_upgrade_script_leaves_the_old_version_running_and_reported(estate, wiki):
    assert wiki["pods after failure"] == wiki["old pods"]
    assert (wiki["failed"]["installed_version"], wiki["failed"]["target_version"]) == (V1, V2)
    assert (wiki["status"]["status"], wiki["status"]["installedVersion"]) == ("failed", V1)
    for reason in (wiki["failed"]["reason"], wiki["status"]["requeuePhase"], dict(estate.events("wiki"))["ErrUpgrade"]):
        assert "exit code 3" in reason and "no space left" in reason
    assert len(wiki["trace after failure"]) == 1


def test_scripts_in_a_subfolder_run_in_the_old_pod_and_then_in_the_new(estate, wiki):
    pre, post = f"pre in {V1}: {V1} {V2}", f"post in {V2}: {V1} {V2}"
    assert estate.trace("wiki") == [pre, pre, post]


def test_an_upgrade_succeeds_only_once_the_new_version_is_ready_and_restarts_it_once(estate, wiki):
    assert wiki["starting"]["installed_version"] == V1
    assert estate.pods("wiki") == wiki["starting pods"]
    assert estate.find("deployments", "wiki")["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2"


def test_a_script_keeps_its_output_and_a_failure_after_it_is_held(estate, wiki):
    assert f"post in {V2}" in estate.log(wiki["retry"]["id"])
    estate.publish("wiki", V3, Volumes=[DATA], scripts={"pre-upgrade": noting("pre")}, files=CRASHING)

    estate.edit("wiki", {"gate-timeout": "2s"}, version=V3)

    assert "It is held" in estate.reaches("wiki", "failed", installed_version=V2)["reason"]
    eventually(lambda: [*estate.pods("wiki").values()] == [V3])
    estate.edit("wiki", {"gate-timeout": None}, version=V2)
    estate.installed("wiki", V2)
    assert [*estate.pods("wiki").values()] == [V2]
    assert estate.trace("wiki")[3:] == [f"pre in {V2}: {V2} {V3}"]


def test_the_health_walk_survives_a_cycle_and_reports_every_failure(estate):
    target = descriptor("official/late", Dependencies=needs("absent") + needs("app"))
    estate.registry.publish({**target, "OptionalDependencies": needs("db", ">=9")})
    for name in ("db", "app"):
        estate.installed(name)

    plan = estate.api.preview("/dogus", {"namespace": estate.namespace, "name": "official/late"})

    details = {each["name"]: each["detail"] for each in plan["premises"]}
    assert "absent, which is not installed" in details["dependencies"]
    assert "db >=9" in details["dependencies"]
    assert details["dependencies-healthy"] == "app, db."


def test_the_targets_needs_and_the_dependants_constraints_block_until_they_hold(estate):
    estate.publish("db", V2, Dependencies=needs("cache"))
    estate.publish("app", V2, Dependencies=needs("db"))
    cache = estate.publish("cache")
    for name in ("db", "app"):
        estate.installed(name)

    estate.edit("db", version=V2)

    reason = estate.reaches("db", "blocked", installed_version=V1)["reason"]
    assert "db needs cache, which is not installed" in reason
    assert f"app needs db <{V2}" in reason
    assert f"first bring cache to {V1}, then app to {V2}" in reason
    estate.create(cache)
    estate.edit("app", version=V2)
    estate.installed("db", V2)
    assert len(estate.operations("db")) == 2


def test_a_development_map_that_differs_from_the_spec_is_refused(estate):
    estate.installed("dev")
    pods = estate.pods("dev")
    estate.develop("dev", descriptor("official/dev", "1.6"))

    estate.edit("dev", version="1.5")

    assert "describes official/dev 1.6" in estate.reaches("dev", "failed")["reason"]
    assert estate.pods("dev") == pods
    estate.cluster.api.delete(estate.path("configmaps", "dev-descriptor"))


@pytest.fixture
def undeletable_development_map(estate):
    base, name = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic", estate.namespace
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["configmaps"]}
    check = f"request.namespace != '{name}' || request.name != 'dev-descriptor'"
    specs = {
        "ies": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": check}]},
        "ybindings": {"policyName": name, "validationActions": ["Deny"]},
    }
    estate.develop("dev", estate.build("dev", V2))
    for ending, spec in specs.items():
        estate.cluster.api.create(base + ending, {"metadata": {"name": name}, "spec": spec})

    def is_refused():
        try:
            estate.cluster.api.delete(estate.path("configmaps", "dev-descriptor"), {"dryRun": ["All"]})
        except ApiError:
            return True

    eventually(is_refused)
    yield
    for ending in specs:
        estate.cluster.api.delete(f"{base}{ending}/{name}")


def test_a_development_map_that_cannot_be_deleted_only_warns(estate, undeletable_development_map):
    estate.edit("dev", version=V2)

    estate.installed("dev", V2)
    assert estate.operations("dev")[0]["state"] == "succeeded"
    assert "could not be deleted" in dict(estate.events("dev"))["DevelopmentMapKept"]


def test_force_works_once_and_a_broken_dogu_takes_a_recorded_override(estate):
    estate.installed("force")
    pods = estate.pods("force")
    estate.edit("force", stopped=True)
    estate.reaches("force", "stopped")
    estate.edit("force", upgradeConfig={"forceUpgrade": True})
    assert "Premise healthy failed" in estate.reaches("force", "blocked")["reason"]

    retry, body = estate.route("force", "retry"), {"overrides": {"healthy": "It is stopped on purpose."}}
    estate.server.api_as("operator").post(retry, body, 403)
    forced = estate.api.succeeded(estate.api.post(retry, body))
    assert forced["steps"][1]["note"].endswith("overrode healthy.")

    estate.edit("force", stopped=False)
    estate.installed("force")
    estate.settle()
    assert estate.pods("force") != pods
    assert [each["kind"] for each in estate.operations("force")[:2]] == ["dogu.adjust", "dogu.upgrade"]
    assert estate.operations("force")[1]["id"] == forced["id"]

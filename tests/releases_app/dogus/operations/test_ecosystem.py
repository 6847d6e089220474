"""Six dogus that need each other as Cloudogu's do, on real pods, in a namespace that its platform has set up."""

import json

import pytest

from releases_app.dogus.desired import routes
from releases_app.dogus.desired.ecosystem import GLOBAL_CONFIG, HEALTH_MAP, MANAGER_CONFIG
from tests.releases_app.dogus.estate import V2, needs, opened
from tests.releases_app.dogus.stand_ins import SIX, admitted, with_image
from tests.support.waiting import eventually

SETTINGS = {
    GLOBAL_CONFIG: {
        "config.yaml": "fqdn: ces.test\nk8s: {use_internal_ip: 'true', internal_ip: 192.0.2.7}\n"
        "containers: {additional_hosts: {mail.test: 192.0.2.25}}"
    },
    MANAGER_CONFIG: {"timezone": "Europe/Berlin", "network_policies_enabled": "true"},
    "scripts": {"init.groovy": "ahoy"},
}
SURROUNDINGS = "echo $TZ $(cat /etc/timezone) $(grep test$ /etc/hosts)"
AS_SET = "Europe/Berlin Europe/Berlin 192.0.2.7 ces.test 192.0.2.25 mail.test\n"


@pytest.fixture(scope="module")
def estate(real_cluster, serve_for_module, tmp_path_factory):
    with opened(real_cluster, serve_for_module, tmp_path_factory.mktemp("ecosystem")) as estate:
        for name, data in SETTINGS.items():
            real_cluster.api.create(estate.path("configmaps"), {"metadata": {"name": name}, "data": data})
        for each in [estate.registry.publish(with_image(real_cluster, each)) for each in SIX.values()]:
            estate.create(each)
        for name in reversed(SIX):
            estate.installed(name)
        yield estate


def policies(estate):
    return estate.cluster.api.items(estate.path("networkpolicies"))


def test_they_install_together_and_each_starts_at_its_first_try(estate):
    pods = estate.cluster.api.items(estate.path("pods"), {"labelSelector": "dogu.name"})

    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0] * 6
    assert [each["state"] for name in SIX for each in estate.operations(name)] == ["succeeded"] * 6
    assert estate.find("configmaps", HEALTH_MAP)["data"] == dict.fromkeys(SIX, "ready") | {"postfix": ""}
    assert estate.run("redmine", SURROUNDINGS) == AS_SET
    estate.cluster.kubectl("wait", "-n", estate.namespace, "dogus", "--all", "--for=condition=healthy")


def test_each_is_open_to_those_that_need_it_only(estate):
    assert {name: admitted(policies(estate), name) for name in SIX} == {
        "postfix": {"ldap", "cas", "redmine", "jenkins"},
        "postgresql": {"redmine"},
        "ldap": {"cas"},
        "cas": {"redmine", "jenkins"},
        "redmine": set(),
        "jenkins": {"k8s-ces-gateway"},
    }
    exposed = estate.find("services", "jenkins")["metadata"]["annotations"][routes.PORTS]
    assert json.loads(exposed) == [{"protocol": "tcp", "port": 50000, "targetPort": 50000}]


def test_an_upgrade_does_to_the_policies_what_its_plan_shows_and_keeps_the_surroundings(estate):
    later = {"Version": V2, "Dependencies": needs("cas") + needs("ldap"), "ExposedPorts": []}
    estate.registry.publish(with_image(estate.cluster, SIX["jenkins"] | later))
    mount = {"sourceType": "ConfigMap", "name": "scripts", "volume": "data", "subfolder": "init $(HOME)"}
    estate.edit("jenkins", additionalMounts=[mount])
    eventually(lambda: "at the next upgrade" in str(estate.api.get(estate.route("jenkins"))["warnings"]))
    route, before = estate.route("jenkins", "upgrade"), {each["metadata"]["name"] for each in policies(estate)}
    stale = estate.api.preview(route, {"version": V2})
    estate.cluster.api.delete(estate.path("configmaps", MANAGER_CONFIG))  # as when the operator is uninstalled
    assert "the platform's settings" in estate.api.post(route, {"plan": stale["id"]}, 409)["detail"]

    plan = estate.api.preview(route, {"version": V2})
    estate.api.succeeded(estate.api.post(route, {"plan": plan["id"]}))

    after = {each["metadata"]["name"] for each in policies(estate)}
    assert (
        {each["name"]: each["action"] for each in plan["changes"] if each["kind"] == "NetworkPolicy"}
        == dict.fromkeys(after - before, "create") | dict.fromkeys(before - after, "delete")
        == {"jenkins-dependency-dogu-ldap": "create", "jenkins-dependency-dogu-postfix": "delete"}
    )
    assert estate.run("jenkins", SURROUNDINGS) == AS_SET
    assert (
        estate.run("jenkins", "cd /data/init*; pwd; stat -c %n:%u *; cat *")
        == "/data/init $(HOME)\ninit.groovy:1000\nahoy"
    )
    assert routes.PORTS not in estate.find("services", "jenkins")["metadata"].get("annotations", {})
    estate.reaches("jenkins", "installed", warnings=[])


def test_a_deleted_dogu_takes_its_policies_and_its_health_entry_with_it(estate):
    own = {name for each in policies(estate) if (name := each["metadata"]["name"]).startswith("redmine-")}
    plan = estate.api.preview(route := estate.route("redmine", "delete"))

    estate.api.succeeded(estate.api.post(route, {"plan": plan["id"]}))

    assert {each["name"] for each in plan["changes"] if each["kind"] == "NetworkPolicy"} == own
    eventually(lambda: not own & {each["metadata"]["name"] for each in policies(estate)})
    assert estate.find("configmaps", HEALTH_MAP)["data"].keys() == SIX.keys() - {"redmine"}

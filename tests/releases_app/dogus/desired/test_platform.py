"""What a dogu takes from the Cloudogu platform and tells it, with no cluster."""

import json
from types import SimpleNamespace

import pytest

from project.common.errors import Invalid
from project.common.trees import merge
from releases_app.dogus.controller import mirror
from releases_app.dogus.desired import ecosystem, objects, routes
from releases_app.dogus.desired.pod import lacks_a_mount
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import configuration, live_objects
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.plan import actions
from releases_app.guards.premises import Need
from tests.releases_app.dogus.parts import parsed
from tests.releases_app.dogus.stand_ins import SIX
from tests.support import dogus

SPLIT = {"fqdn": "CES.test", "k8s": {"use_internal_ip": "True", "internal_ip": "192.0.2.7"}}
MOUNT = {"sourceType": "Secret", "name": "keys", "volume": "data", "subfolder": "ssh"}


def shop(**spec):
    return dogus.resource(dogus.descriptor(), "ces", **spec)


def test_the_fqdn_is_an_alias_only_with_an_internal_address():
    assert ecosystem.of(SPLIT, {}).host_aliases == (("ces.test", "192.0.2.7"),)
    assert ecosystem.of(merge(SPLIT, {"k8s": {"use_internal_ip": "false", "internal_ip": ""}}), {}).host_aliases == ()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"k8s": {"use_internal_ip": "yes"}}, "k8s/use_internal_ip in the ConfigMap global-config must be true or"),
        ({"k8s": {"internal_ip": ""}}, "k8s/internal_ip in the ConfigMap global-config must be an IP address"),
        ({"fqdn": "https://ces.test"}, "fqdn in the ConfigMap global-config must name a host"),
        ({"containers": {"additional_hosts": {"mail": "relay"}}}, "additional_hosts/mail in .* not 'relay'"),
        ({"containers": {"additional_hosts": {"mail": "fe80::1%eth0"}}}, "additional_hosts/mail in .* an IP address"),
        ({"containers": {"additional_hosts": {"mail..test": "192.0.2.1"}}}, "must name a host, .* not 'mail..test'"),
        ({"containers": {"additional_hosts": {"mail-.test": "192.0.2.1"}}}, "must name a host"),
        ({"containers": {"additional_hosts": [{"mail": "192.0.2.1"}]}}, "additional_hosts in .* must map names"),
        ({"containers": {"additional_hosts": "mail=192.0.2.1"}}, "additional_hosts in .* must map names"),
    ],
)
def test_a_bad_global_setting_is_named(edit, message):
    with pytest.raises(Invalid, match=message):
        ecosystem.of(merge(SPLIT, edit), {})


def platform_of(shared, zone=""):
    maps = {ecosystem.GLOBAL_CONFIG: {"data": shared}, ecosystem.MANAGER_CONFIG: {"data": {"timezone": zone}}}
    return configuration.platform(SimpleNamespace(find=lambda path: maps[path.rpartition("/")[2]]), "ces", None)


@pytest.mark.parametrize(
    ("text", "aliases"),
    [
        ("{fqdn: ces, k8s/use_internal_ip: true, k8s: {internal_ip: 192.0.2.7}}", [("ces", "192.0.2.7")]),
        ("containers/additional_hosts/mail.test: 192.0.2.1", [("mail.test", "192.0.2.1")]),
        ("containers: {additional_hosts/a: '::1', additional_hosts: {b: '::2'}}", [("a", "::1"), ("b", "::2")]),
        ("containers: {additional_hosts: null}", []),
        ("containers:\n  additional_hosts:", []),
    ],
)
def test_a_slash_nests_the_keys_of_a_setting(text, aliases):
    assert [*platform_of({"config.yaml": text}).host_aliases] == aliases


def test_nesting_finds_an_account_and_loses_no_entry():
    text = "{sa-db/password: 0123, sa-db/user: ann, a/b: c, a: d, /e: f}"
    nested = {"sa-db": {"password": "0123", "user": "ann"}, "a": "d", "a/b": "c", "/e": "f"}
    assert configuration.entries_of(text, "a Secret") == nested
    assert "kept" in str(configuration.entries_of(f"? {'a/' * 5000}b\n: kept", "a Secret"))


@pytest.mark.parametrize(
    ("key", "zone", "notes"),
    [
        ("config.yaml", "Europe/Berlin", []),
        ("config.yml", "", ["no ConfigMap global-config with a config.yaml"]),
        *(("config.yaml", zone, [f"time zone {zone!r} is not"]) for zone in ("Europe/Berln", "Europe", "../x")),
    ],
)
def test_a_plan_notes_a_misspelt_file_or_time_zone(key, zone, notes):
    found = ecosystem.notes(platform_of({key: ""}, zone))
    assert all(part in note for part, note in zip(notes, found, strict=True))


@pytest.mark.parametrize(("zone", "mounted"), [("", "/etc/localtime"), ("UTC", "/etc/timezone")])
def test_the_nodes_time_zone_stays_until_one_is_named(zone, mounted):
    platform = ecosystem.Ecosystem(time_zone=zone)
    wanted = objects.desired(shop(), parsed(), objects.ImageFacts(), platform=platform)[-1]
    pod = {
        "containers": [{"volumeMounts": [{"name": "time", "mountPath": "/etc/localtime"}]}],
        "volumes": [{"name": "time", "hostPath": {"path": "/etc/localtime"}}],
    }
    live = merge(wanted, {"metadata": {"resourceVersion": "1"}, "spec": {"template": {"spec": pod}}})

    after = live_objects.replacement(live, wanted)["spec"]["template"]["spec"]

    (mount,) = (each for each in after["containers"][0]["volumeMounts"] if "time" in each["mountPath"])
    assert mount["mountPath"] == mounted
    assert [each["name"] for each in after["volumes"] if "time" in each["name"]] == [mount["name"]]


def route(name, port, location="", **more):
    return {"name": name, "port": port, "location": location or f"/{name}", "pass": f"/{name}", **more}


@pytest.mark.parametrize(
    ("variables", "labels", "expected"),
    [
        (["PATH=/bin"], {}, []),
        (["SERVICE_TAGS=a,WebApp"], {}, [route("shop", 80)]),
        (["SERVICE_TAGS=webapp", "SERVICE_8080_TAGS=webapp"], {}, [route("shop", 8080)]),
        (["SERVICE_TAGS=webapp", "SERVICE_80_NAME=old"], {}, [route("old", 80), route("shop", 8080)]),
        (["SERVICE_80_TAGS=webapp", "SERVICE_LOCATION=a"], {"SERVICE_LOCATION": "b"}, [route("shop", 80, "/b")]),
        (["SERVICE_80_TAGS=webapp", "SERVICE_REWRITE=a=b"], {}, [route("shop", 80, rewrite="a=b")]),
        (['SERVICE_ADDITIONAL_SERVICES=[{"Name": "v2", "location": "v2", "pass": "/v2"}]'], {}, [route("v2", 80)]),
    ],
)
def test_an_images_variables_and_labels_give_its_routes(variables, labels, expected):
    found = routes.web("shop", [(8080, "TCP"), (53, "UDP"), (80, "TCP")], {"Env": variables, "Labels": labels})
    assert json.loads(found or "[]") == expected


@pytest.mark.parametrize(("host", "outside"), [(22, 22), (None, 2222), ("ssh", 2222)])
def test_an_exposed_port_without_a_usable_host_port_keeps_its_number(host, outside):
    found = routes.exposed_ports(parsed(ExposedPorts=[{"Container": 2222, "Host": host}]))
    assert json.loads(found) == [{"protocol": "tcp", "port": 2222, "targetPort": outside}]


@pytest.mark.parametrize("text", ["[", "{}", "[1]"])
def test_bad_additional_routes_are_refused(text):
    with pytest.raises(Invalid, match="SERVICE_ADDITIONAL_SERVICES in the image"):
        routes.web("shop", [], {"Labels": {"SERVICE_ADDITIONAL_SERVICES": text}})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"sourceType": "Volume"}, " needs a name, and the sourceType"),
        ({"volume": "logs"}, ".volume: official/shop has no volume 'logs'. It has data."),
        ({"subfolder": "a/../../etc"}, ".subfolder must lie inside the volume"),
    ],
)
def test_a_bad_additional_mount_is_refused(edit, message):
    with pytest.raises(Invalid, match=rf"spec.additionalMounts\[0\]{message}"):
        objects.desired(shop(additionalMounts=[MOUNT | edit]), parsed(Volumes=[dogus.DATA]), objects.ImageFacts())


@pytest.mark.parametrize(("edit", "is_pending"), [({}, False), ({"name": "b"}, True), ({"subfolder": ""}, True)])
def test_a_mount_that_the_operator_made_is_in_force(edit, is_pending):
    pod = {
        "initContainers": [{"args": ["copy", "-source=/datamount/keys", "-target=/dogumount/data/ssh"]}],
        "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
    }
    resource, live = shop(additionalMounts=[MOUNT | edit]), {"spec": {"template": {"spec": pod}}}
    assert lacks_a_mount(resource, parsed(Volumes=[dogus.DATA]), live) == is_pending


@pytest.mark.parametrize(
    ("ldap", "needs", "waits"),
    [
        ({}, {"ldap": ["postfix"]}, True),
        (None, {}, False),
        ({"pauseReconciliation": True}, {}, False),
        ({}, {"ldap": ["cas"]}, False),
        ({}, {"ldap": ["postfix"], "postfix": ["ldap", "cas"]}, False),
    ],
)
def test_an_install_waits_for_an_optional_producer_unless_that_would_never_end(ldap, needs, waits):
    asked = {"cas": {}, "postfix": {}, "ldap": ldap}
    specs = {name: Spec(dogus.resource(SIX[name], "ces", **spec)) for name, spec in asked.items() if spec is not None}

    found = actions.awaited_producers(
        Namespace("ces", specs, {}, {}, {}),
        parsed(SIX["cas"]),
        lambda spec: [Need(name, "") for name in needs.get(spec.name, ())],
    )

    assert [*found] == ["ldap"] * waits


def test_conditions_replace_those_that_the_operator_left_and_keep_their_times():
    left = [
        {"type": kind, "status": status, "lastTransitionTime": "then"}
        for kind, status in (("healthy", "Unknown"), ("ready", "True"), ("theirs", "True"))
    ]
    spec = Spec({**shop(), "status": {"conditions": left}})

    found = mirror.conditions(spec, Namespace("ces", {}, {}, {}, {}), {"state": "installed", "health": "unhealthy"})

    assert [(each["status"], each["lastTransitionTime"] == "then") for each in found[:3]] == [
        ("False", False),
        ("True", True),
        ("True", True),
    ]

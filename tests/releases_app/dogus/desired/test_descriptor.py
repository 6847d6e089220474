import json

import pytest

from project.common.errors import Conflict, Invalid, TooLarge
from releases_app.dogus.desired import descriptor
from releases_app.guards.premises import Need
from tests.releases_app.dogus.parts import parsed
from tests.support import dogus

FULL = dogus.descriptor(
    Dependencies=[{"type": "dogu", "name": "postgresql", "version": ">=12.1-3"}],
    ExposedCommands=[{"Name": "pre-upgrade", "Description": "Löscht nichts", "Command": "/scripts/pre.sh"}],
    ServiceAccounts=[{"Type": "postgresql", "Params": ["rw"]}],
    HealthChecks=[{"Type": "tcp", "Port": 8080}, {"Type": "state"}],
    Volumes=[dogus.DATA, {"Name": "logs", "Path": "/logs", "NeedsBackup": False}],
    Configuration=[{"Name": "logging/root", "Default": "WARN"}],
)


def recased(value, change):
    if isinstance(value, dict):
        return {change(key): recased(item, change) for key, item in value.items()}
    return [recased(item, change) for item in value] if isinstance(value, list) else value


def test_a_descriptor_is_read():
    found = parsed(FULL)

    assert (found.namespace, found.simple_name, found.version) == ("official", "shop", "1.0.0-1")
    assert found.tagged_image == "sandbox.test/official/shop:1.0.0-1"
    assert found.needs == (Need("postgresql", ">=12.1-3"),)
    assert (found.command("pre-upgrade"), found.command("post-upgrade")) == ("/scripts/pre.sh", None)
    assert [(each.type, each.params, each.kind) for each in found.service_accounts] == [("postgresql", ("rw",), "dogu")]
    assert [(each.owner, each.needs_backup) for each in found.volumes] == [(1000, True), (None, False)]
    assert found.raw == FULL


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(recased(FULL, str.lower)),
        json.dumps(recased(FULL, str.upper)),
        "\ufeff" + json.dumps(FULL, indent=2).replace("\n", "\r\n"),
        json.dumps(FULL, ensure_ascii=False).encode("utf-8-sig"),
        json.dumps(FULL, ensure_ascii=False).encode("utf-16"),
        json.dumps({**FULL, "Name": " official/shop ", "Version": "1.0.0-1\n"}),
        json.dumps({"version": "0.1", **FULL}),
    ],
    ids=["lower", "upper", "bom-crlf", "bom-bytes", "utf-16", "spaces", "last-wins"],
)
def test_other_spellings_mean_the_same(text):
    assert descriptor.parse(text, "dogu.json").model_dump() == parsed(FULL).model_dump()


def test_what_go_writes_for_unset_fields_is_absence():
    found = parsed(
        Dependencies=None,
        HealthCheck={"Type": "", "State": "", "Port": 0, "Path": "", "Parameters": None},
        HealthChecks=[{"Type": "state", "State": "", "Port": 0}],
        ServiceAccounts=[{"Type": "ldap", "Params": None, "Kind": ""}],
        Volumes=[{"Name": "data", "Path": "/data", "Owner": "", "Group": "", "Clients": None}],
    )

    assert [(check.type, check.state) for check in found.checks] == [("state", "ready")]
    assert (found.needs, found.service_accounts[0].kind, found.volumes[0].owner) == ((), "dogu", None)


def test_the_older_format_is_read():
    found = parsed(Dependencies=["cas"], OptionalDependencies=["postfix"], HealthCheck={"Type": "tcp", "Port": 80})

    assert found.needs == (Need("cas", ""), Need("postfix", "", optional=True))
    assert [check.port for check in found.checks] == [80]


def test_needs_are_dogus_as_they_are_named_under_kubernetes():
    found = parsed(
        Dependencies=[
            {"name": "registrator"},
            {"type": "dogu", "name": "nginx", "version": ">=1.17.10-6"},
            {"type": "dogu", "name": "nginx-static"},
            {"type": "client", "name": "cesapp", "version": "<0.0.0"},
            {"type": "component", "name": "k8s-loki", "version": ">=3.0.0-0 <4"},
            {"type": "package", "name": "ces-commons", "version": ">=1"},
        ]
    )

    assert found.needs == (Need("nginx-static", ""),)
    assert found.components == ("k8s-loki",)
    found.require_supported()


def test_a_dogu_may_ask_for_a_version_of_the_operator():
    def asking(constraint):
        return [{"type": "client", "name": "k8s-dogu-operator", "version": constraint}]

    parsed(Dependencies=asking(">=0.16.0"), OptionalDependencies=asking(">=99")).require_supported()
    with pytest.raises(Conflict, match=r"needs k8s-dogu-operator >=99, and Quarterdeck stands for version 3\."):
        parsed(Dependencies=asking(">=99")).require_supported()


def ours(params):
    return [{"Name": "other", "Params": 3}, {"Name": "k8s-dogu-operator", "Params": params}]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"Name": None}, "Name: it is missing."),
        ({"Name": "shop"}, "Name: 'shop' is not a namespace, a slash and"),
        ({"Name": "../shop"}, "Name: '../shop' is not"),
        ({"Version": 1.2}, "Version: it must be text in quotes."),
        ({"Version": "1.0.0-rc1"}, "Version: '1.0.0-rc1' is not a dogu version."),
        ({"Image": "example.test:5000/shop:1"}, "Image: 'example.test:5000/shop:1' is not an image's name without"),
        ({"Dependencies": "cas"}, "Dependencies: it must be a list."),
        ({"Dependencies": ["cas", {"name": "ldap", "version": "^2"}]}, "Dependencies[1].Version: '^2' is not a dogu"),
        ({"Dependencies": [{"type": "dog", "name": "ldap"}]}, "Dependencies[0].Type: it must be 'dogu', 'client', "),
        ({"OptionalDependencies": ["official/ldap"]}, "OptionalDependencies[0]: 'official/ldap' is not a dogu's name"),
        ({"ExposedCommands": [{"Name": "pre-upgrade"}]}, "ExposedCommands[0].Command: it is missing."),
        ({"ExposedCommands": [{"Name": "pre-upgrade", "Command": " "}]}, "ExposedCommands[0].Command: it is empty."),
        ({"ServiceAccounts": [{"Type": "a,b"}]}, "ServiceAccounts[0].Type: 'a,b' is not the name of a dogu"),
        ({"HealthChecks": [{"Type": "tcp"}]}, "HealthChecks[0]: a tcp check needs a Port."),
        ({"HealthChecks": [{"Type": "tcp", "Port": "80"}]}, "HealthChecks[0].Port: it must be a whole number"),
        ({"HealthChecks": [{"Type": "tcp", "Port": 70000}]}, "HealthChecks[0].Port: it must be less than or equal"),
        ({"Volumes": [None]}, "Volumes[0]: it must be an object."),
        ({"Volumes": [{**dogus.DATA, "Name": ".."}]}, "Volumes[0].Name: '..' is not the name of one folder."),
        ({"Volumes": [{**dogus.DATA, "Path": "data"}]}, "Volumes[0].Path: 'data' is not an absolute path."),
        ({"Volumes": [{**dogus.DATA, "Owner": "www"}]}, "Volumes[0].Owner: 'www' is not a numeric id"),
        ({"Volumes": [{**dogus.DATA, "NeedsBackup": "false"}]}, "Volumes[0].NeedsBackup: it must be true or false"),
        ({"Volumes": [dogus.DATA, {"Name": "b", "Path": "/data/"}]}, "Volumes[1].Path: Volumes[0] is mounted there"),
        ({"Volumes": [{**dogus.DATA, "Clients": ours({"Type": "nfs"})}]}, "Volumes[0].Clients[1].Params.Type: it must"),
    ],
)
def test_a_malformed_field_is_refused_with_its_path(fields, message):
    with pytest.raises(Invalid) as refusal:
        parsed(**fields)
    assert str(refusal.value).startswith(f"dogu.json: {message}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: this is not JSON"),
        ('{\n"Name": nope}', "line 2, column 9: this is not JSON"),
        ("[]", "must be one JSON object"),
        (b'{"Name": "\xe4"}', "is not UTF-8 text"),
        ('{"Name": "\\ud800"}', "half of a surrogate pair"),
        ('{"Size": NaN}', "JSON cannot represent"),
        ("[" * 200_000, "nested too deeply"),
        (json.dumps(dogus.descriptor(Volumes=[1] * 20)), "There are 15 more faults"),
    ],
    ids=range(8),
)
def test_what_is_no_descriptor_is_refused(text, message):
    with pytest.raises(Invalid, match=message):
        descriptor.parse(text, "dogu.json")


def test_a_descriptor_has_a_size_limit():
    with pytest.raises(TooLarge, match="512 KiB"):
        parsed(Logo="x" * descriptor.MAX_BYTES)

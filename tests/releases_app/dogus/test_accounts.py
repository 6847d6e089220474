import base64
import itertools

import pytest
import yaml

from project.kube import exec
from project.operations import steering
from project.operations.interruptions import ShuttingDown
from releases_app.dogus import accounts
from releases_app.dogus.desired import objects
from releases_app.dogus.observed.configuration import Store
from tests.releases_app.dogus.parts import create, parsed, ready_pod
from tests.releases_app.dogus.parts import steps as steps
from tests.support import dogus
from tests.support.engine import ADA
from tests.support.waiting import eventually

NAMESPACE, PASSWORD = "dogu-accounts", "s3cret:with colon"
SCRIPTS = {
    "service-account-create": f"""
        echo "create $*" >> /tmp/calls
        [ "$1" = silent ] && exit
        printf 'CREATE ROLE\\nusername: 0123\\npassword: {PASSWORD}\\n'
        [ "$1" != failing ] || {{ echo "{PASSWORD}" >&2; exit 4; }}
    """,
    "service-account-remove": 'echo "remove $*" >> /tmp/calls',
}
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def producer(real_cluster):
    real_cluster.api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    described = dogus.build(real_cluster, "official/db", scripts=SCRIPTS)
    create(real_cluster, objects.desired(dogus.resource(described, NAMESPACE), parsed(described), objects.ImageFacts()))
    yield described, ready_pod(real_cluster, NAMESPACE, "db")
    real_cluster.api.delete(f"/api/v1/namespaces/{NAMESPACE}")


class Consumer:
    def __init__(self, steps, api, described, pod):
        self.steps, self.api, self.pod = steps, api, pod
        self.installed = {"db": parsed(described)}
        self.name = f"shop-{next(_numbers)}"
        self.secret = f"/api/v1/namespaces/{NAMESPACE}/secrets/{self.name}-config"

    def start(self, action, *params, **fields):
        described = (
            dogus.descriptor(f"official/{self.name}", ServiceAccounts=[{"Type": "db", "Params": params}]) | fields
        )
        resource = dogus.resource(described, NAMESPACE)
        return self.steps.start(lambda run: action(run, self.api, resource, parsed(described), self.installed))

    def calls(self):
        lines = exec.run(self.api, self.pod, ["cat", "/tmp/calls"]).stdout.decode().splitlines()
        return [line.removesuffix(f" {self.name}") for line in lines if line.endswith(f" {self.name}")]

    def config(self):
        return yaml.safe_load(base64.b64decode(self.api.get(self.secret)["data"]["config.yaml"]))


@pytest.fixture
def consumer(steps, real_cluster, producer):
    return Consumer(steps, real_cluster.api, *producer)


def told(operation):
    step = operation.steps.get()
    return "\n".join((operation.error, operation.reason, step.log, step.note))


def test_an_account_is_made_once_and_removed_once(consumer):
    theirs = {"metadata": {"name": f"{consumer.name}-config"}, "stringData": {"config.yaml": "pin: 007\nsso: yes\n"}}
    consumer.api.create(consumer.secret.rpartition("/")[0], theirs)

    operations = [consumer.start(accounts.ensure, "rw", "two words; true") for _ in range(2)]
    assert [each.state for each in operations] == ["succeeded"] * 2
    assert consumer.calls() == ["create rw two words; true"]
    assert consumer.config() == {"pin": "007", "sso": "yes", "sa-db": {"username": "0123", "password": PASSWORD}}
    assert not any("s3cret" in told(each) for each in operations)

    assert [consumer.start(accounts.remove, "rw").state for _ in range(2)] == ["succeeded"] * 2
    assert consumer.calls()[1:] == ["remove rw"]
    assert consumer.config() == {"pin": "007", "sso": "yes"}


def test_the_dogu_reads_its_account_in_its_pod(consumer, real_cluster, producer):
    consumer.start(accounts.ensure)
    described = {**producer[0], "Name": f"official/{consumer.name}"}
    create(real_cluster, objects.desired(dogus.resource(described, NAMESPACE), parsed(described), objects.ImageFacts()))

    pod = ready_pod(real_cluster, NAMESPACE, consumer.name)
    script = "doguctl config -e sa-db/password; cat /etc/ces/config/normal/config.yaml"
    assert exec.run(consumer.api, pod, ["sh", "-c", script]).stdout.decode() == f"{PASSWORD}\n{{}}\n"


def test_after_a_crash_only_a_person_has_it_asked_for_again(consumer, steps, monkeypatch):
    def crash(output):
        monkeypatch.setattr(accounts, "parse_output", parse_output)
        raise ShuttingDown

    parse_output = accounts.parse_output
    monkeypatch.setattr(accounts, "parse_output", crash)
    operation = steps.engine.after_timers(consumer.start(accounts.ensure))

    assert operation.state == "waiting" and "the account may exist" in operation.reason
    assert steps.engine.after_timers(operation).state == "waiting"
    assert consumer.calls() == ["create"]

    assert steps.finish(steering.approve(ADA, operation.id)).state == "succeeded"
    assert consumer.calls() == ["create", "create"]
    assert not consumer.api.get(consumer.secret)["metadata"].get("annotations")


def test_a_failure_shows_no_output_and_can_be_retried(consumer):
    operation = consumer.start(accounts.ensure, "failing")

    assert "ended with exit code 4" in operation.error and "s3cret" not in told(operation)
    assert consumer.config() == {}
    assert consumer.start(accounts.ensure).state == "succeeded"


def test_a_command_that_cannot_start_can_be_retried(consumer, producer):
    commands = [{"Name": "service-account-create", "Command": "/absent.sh"}]
    consumer.installed = {"db": parsed(producer[0], ExposedCommands=commands)}
    assert "/absent.sh" in consumer.start(accounts.ensure).error

    consumer.installed = {"db": parsed(producer[0])}
    assert consumer.start(accounts.ensure).state == "succeeded"


def test_an_account_without_credentials_is_not_made_again_but_may_be_typed_in(consumer, steps):
    assert "printed no `key: value` line" in consumer.start(accounts.ensure, "silent").error
    operation = consumer.start(accounts.ensure, "silent")
    assert operation.state == "waiting"

    consumer.api.patch(consumer.secret, {"stringData": {"config.yaml": "sa-db: {password: typed}"}})
    assert steps.finish(operation).state == "succeeded"
    assert consumer.calls() == ["create silent"]


def test_a_producer_must_be_there_unless_it_is_optional(consumer):
    wanted = {"ServiceAccounts": [{"Type": "db"}, {"Type": "ldap"}, {"Type": "k8s-prometheus", "Kind": "component"}]}

    assert "at ldap, which is not installed" in consumer.start(accounts.ensure, **wanted).error
    consumer.installed["ldap"] = parsed(Name="official/ldap")
    assert "has no service-account-create command" in consumer.start(accounts.ensure, **wanted).error
    assert consumer.calls() == []

    del consumer.installed["ldap"]
    note = told(consumer.start(accounts.ensure, OptionalDependencies=["ldap"], **wanted))
    assert "ldap, which is optional" in note and "no account at the component k8s-prometheus" in note
    assert [*consumer.config()] == ["sa-db"]


def test_a_producer_without_a_ready_pod_is_waited_for(consumer, producer, steps):
    consumer.installed["ldap"] = parsed(producer[0], Name="official/ldap")
    operation = consumer.start(accounts.ensure, ServiceAccounts=[{"Type": "db"}, {"Type": "ldap"}])

    eventually(lambda: "ldap, which keeps the service account, has no" in steps.engine.after_timers(operation).reason)
    assert consumer.calls() == ["create"]


def test_credentials_stay_if_their_producer_is_gone(consumer):
    consumer.start(accounts.ensure)
    consumer.installed.clear()

    assert "The account at db stays" in told(consumer.start(accounts.remove))
    assert "sa-db" in consumer.config()


def test_the_dogus_settings_are_kept_and_read_as_text(consumer):
    theirs = {"metadata": {"name": f"{consumer.name}-config"}, "data": {"config.yaml": "logging: {level: 010}"}}
    consumer.api.create(f"/api/v1/namespaces/{NAMESPACE}/configmaps", theirs)
    consumer.start(accounts.ensure, ServiceAccounts=[])

    resource = dogus.resource(dogus.descriptor(f"official/{consumer.name}"), NAMESPACE)
    assert Store(consumer.api, resource).settings() == {"logging": {"level": "010"}}


def test_output_is_read_line_by_line():
    output = b"\xef\xbb\xbfurl:  ldap://ldap:389 \r\n\r\nadding new entry\ntls/key: a\ntls/cert: b\nempty:\n"
    assert accounts.parse_output(output) == {"url": "ldap://ldap:389", "tls": {"key": "a", "cert": "b"}, "empty": ""}

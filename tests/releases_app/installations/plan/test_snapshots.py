"""What an installation takes from other namespaces."""

import pytest

from project.common.errors import Invalid
from releases_app.installations.observed import ledger
from releases_app.installations.observed.ledger import Snapshot
from releases_app.installations.observed.live import Live, path_of
from releases_app.installations.observed.objects import KINDS
from releases_app.installations.plan import snapshots


def template(namespace):
    spec = {"templating": {"policy": "auto"}, "configuration": {"settings": {f"from_{namespace}": "1"}}}
    return {"kind": "ClickHouseInstallationTemplate", "metadata": {"namespace": namespace, "name": "all"}, "spec": spec}


def take(spec, templates=(), client=None, **objects):
    manifest = {"kind": "ClickHouseInstallation", "metadata": {"namespace": "shop", "name": "db"}, "spec": spec}
    seen = Live.of(client, "shop", "db", None, {kind: objects.get(kind, []) for kind in KINDS})
    return snapshots.take(seen, manifest, templates)


HOST = {"StatefulSet": [{"metadata": {"name": "chi-db-cluster-0-0"}}]}


def accepted(*templates):
    data = {ledger.ACCEPTED: ledger.sealed(Snapshot("1", {}, list(templates)))}
    return {**HOST, "Secret": [{"metadata": {"name": ledger.name_of("db")}, "data": data}]}


@pytest.mark.parametrize(
    ("spec", "objects", "applies"),
    [
        ({}, {}, False),
        ({}, accepted(), False),
        ({"useTemplates": [{"namespace": "stranger", "name": "all"}]}, {}, True),
        ({}, HOST, True),
        ({}, accepted(template("stranger")), True),
    ],
    ids=["a new installation", "a running one", "asked for", "at an adoption", "in use"],
)
def test_a_template_applies_itself_only_from_its_own_or_a_shared_namespace(settings, spec, objects, applies):
    settings.SHARED_NAMESPACES = ["platform"]

    wanted = take(spec, [template(each) for each in ("platform", "shop", "stranger")], **objects)

    assert sorted(wanted.installation.settings) == ["from_platform", "from_shop", *["from_stranger"] * applies]
    assert ("stranger/all is left out" in str(wanted.warnings)) != applies


def test_a_password_is_read_from_another_namespace_only_if_that_is_shared(settings, cluster, namespace):
    cluster.api.create(path_of("Secret", namespace), {"metadata": {"name": "ann"}, "stringData": {"key": "theirs"}})
    spec = {"configuration": {"users": {"ann/k8s_secret_password": f"{namespace}/ann/key"}}}

    with pytest.raises(Invalid, match=f"ann/k8s_secret_password: .* add {namespace} to QUARTERDECK_SHARED_NAMESPACES"):
        take(spec, client=cluster.api)
    settings.SHARED_NAMESPACES = [namespace]
    assert list(take(spec, client=cluster.api).secrets.values()) == ["theirs"]

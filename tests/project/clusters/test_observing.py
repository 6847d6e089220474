"""Both ways to a cluster refuse by themselves, whatever their caller has thought of."""

import json

import pytest

from project.clusters import access
from project.common.errors import OnlyObserving
from project.kube.credentials import Context
from releases_app.helm.commands import Flags, Helm
from tests.support.cluster import helm_binary

PATH = "/api/v1/namespaces/shop"
WRITES = {
    "create": lambda client, helm: client.create(PATH, {}),
    "replace": lambda client, helm: client.replace(PATH, {}),
    "patch": lambda client, helm: client.patch(PATH, {}),
    "delete": lambda client, helm: client.delete(PATH),
    "as another": lambda client, helm: client.restricted(as_user="ada").delete(PATH),
    "through a pod's proxy": lambda client, helm: client.through_proxy(PATH, {}, {}, b"", 5),
    "exec": lambda client, helm: client.websocket(PATH, [], []).__enter__(),
    "helm upgrade": lambda client, helm: helm.deploy(None, None, None, None),
    "helm upgrade, paused": lambda client, helm: helm.start(None, None),
    "helm rollback": lambda client, helm: helm.rollback(1, Flags()),
    "helm uninstall": lambda client, helm: helm.uninstall(),
    "helm test": lambda client, helm: helm.test(),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_is_refused_before_anything_is_sent(write, db, settings, receiver, tmp_path):
    (kubeconfig := tmp_path / "kubeconfig").write_text(
        json.dumps(Context("", {"server": receiver.url}, {}).as_kubeconfig())
    )
    settings.KUBECONFIG, settings.OBSERVE = str(kubeconfig), True
    settings.HELM_BINARY = str(helm_binary())
    with pytest.raises(OnlyObserving):
        write(access.client("default"), Helm("default", "shop", "web"))
    assert receiver.got == []

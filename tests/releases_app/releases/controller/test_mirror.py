import base64
import json
import re
import subprocess

from project.processes import tools
from tests.releases_app.releases.support import RELEASES, Release, encode
from tests.support.waiting import eventually


def listed(api, namespace, **query):
    rows = api.get(RELEASES, namespace=namespace, **query)["items"]
    return [(row["name"], row["revision"], row["status"]) for row in rows]


def named(shop, name):
    return Release(shop.cluster, shop.api, shop.namespace, shop.chart.parent, name)


def test_a_release_is_listed_by_its_highest_revision_under_every_filter(shop):
    for revision, status in [(10, "failed"), (8, "superseded"), (9, "deployed")]:
        shop.write_record(revision, status)
    shop.api.wait_for(shop.path, revision=10)
    shop.api.wait_for(f"{shop.path}/history", count=3)

    for query in ({}, {"status": "failed"}, {"q": "SHO"}):
        assert listed(shop.api, shop.namespace, **query) == [("shop", 10, "failed")]
    assert listed(shop.api, shop.namespace, status="deployed") == []

    shop.cluster.api.delete(f"{shop.secrets}/sh.helm.release.v1.shop.v10")
    shop.api.wait_for(shop.path, revision=9, status="deployed")


def test_the_list_is_paged_in_order_and_searched(shop):
    for name in ("delta", "alpha.v1", "echo", "charlie", "bravo"):
        named(shop, name).write_record(1, "deployed")
    eventually(lambda: len(listed(shop.api, shop.namespace)) == 5)

    page = shop.api.get(RELEASES, namespace=shop.namespace, limit=2, offset=2)

    assert ([row["name"] for row in page["items"]], page["count"]) == (["charlie", "delta"], 5)
    assert listed(shop.api, shop.namespace, q="shop ALPHA") == [("alpha.v1", 1, "deployed")]
    assert listed(shop.api, shop.namespace, q="%") == []


def test_damaged_records_are_reported_and_hide_nothing_else(shop):
    damaged = {
        "empty": {},
        "garbage": {"release": base64.b64encode(b"not helm").decode()},
        "list": {"release": encode([])},
    }
    for name, data in damaged.items():
        named(shop, name).write_record(1, "deployed", data=data)
    odd = {"info": {"description": "a\0\ud800", "last_deployed": "0001-01-01T00:00:00+01:00"}, "chart": 7}
    named(shop, "odd").write_record(1, "deployed", odd)
    shop.install()

    assert [name for name, *_ in listed(shop.api, shop.namespace)] == [*damaged, "odd", "shop"]
    assert [name for name, *_ in listed(shop.api, shop.namespace, status="damaged")] == [*damaged]
    garbage = named(shop, "garbage")
    assert "sh.helm.release.v1.garbage.v1 is damaged" in shop.api.get(garbage.path)["damage"]
    assert "is damaged" in garbage.preview(status=422)["detail"]
    assert [row["name"] for row in shop.api.get(f"{shop.path}/resources")["items"]] == ["banner", "settings", "web"]


def test_serve_catches_up_after_being_down_and_only_ever_reads(cluster, namespace, serve, tmp_path):
    log = tmp_path / "proxy.log"
    command = [tools.ensure("kubernetes") / "kubectl", "proxy", "--port=0", "-v=6"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=cluster.environment, stdout=output, stderr=output) as proxy,
    ):
        try:
            address = eventually(lambda: re.search(r"serve on (127\.0\.0\.1:\d+)\n", log.read_text()))[1]
            kubeconfig = {
                "current-context": "proxy",
                "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
                "clusters": [{"name": "proxy", "cluster": {"server": f"http://{address}"}}],
                "users": [{"name": "proxy", "user": {}}],
            }
            (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
            server = serve(KUBECONFIG=tmp_path / "kubeconfig")
            gone, grown, new = (Release(cluster, server.api, namespace, tmp_path, n) for n in ("gone", "grown", "new"))
            gone.write_record(1, "deployed")
            grown.write_record(1, "deployed")
            eventually(lambda: len(listed(server.api, namespace)) == 2)

            server.stop()
            cluster.api.delete(f"{gone.secrets}/sh.helm.release.v1.gone.v1")
            grown.write_record(2, "pending-upgrade")
            new.write_record(1, "deployed")
            server.start()

            eventually(
                lambda: listed(server.api, namespace) == [("grown", 2, "pending-upgrade"), ("new", 1, "deployed")]
            )
            server.stop()
        finally:
            proxy.kill()
    assert set(re.findall(r'verb="(\w+)"', log.read_text())) == {"GET"}

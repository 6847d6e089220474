import pytest

from tests.project.clusters.support import grant, kubeconfig, release_in, token_of_new_account
from tests.releases_app.releases.support import Release
from tests.support.waiting import eventually


@pytest.fixture
def teams(other, new_namespace, tmp_path):
    """Three namespaces with a release each, and the token of an account that lives in the first and has no rights."""
    names = [new_namespace() for _ in range(3)]
    for name in names:
        Release(other, None, name, tmp_path).write_record(1, "deployed")
    return *names, token_of_new_account(other, names[0])


def listed(api, path):
    return {row["namespace"]: row["stale"] for row in api.get(f"{path}/releases")["items"]}


def test_a_forbidden_namespace_hides_no_other_and_is_not_taken_for_empty(server, other, teams, register):
    api, (home, second, third, token) = server.api, teams
    grant(other, home, home)
    edge = register(namespaces=[home, second, third])
    assert listed(api, edge) == {home: False, second: False, third: False}

    api.http.patch(edge, json={"kubeconfig": kubeconfig(other, token=token), "namespaces": [home, second]})

    eventually(lambda: listed(api, edge) == {home: False, second: True})
    seen = api.get(edge)
    assert (seen["status"], list(seen["unread"])) == ("connected", [second]) and "forbidden" in seen["unread"][second]
    api.get(f"{edge}/releases/{home}/absent", 404)
    api.get(f"{edge}/releases/{second}/absent", 503)
    assert "Only these are watched" in api.get(f"{edge}/releases/{third}/shop", 403)["detail"]

    grant(other, home, second)
    api.wait_for(edge, unread={})
    assert listed(api, edge) == {home: False, second: False}


def test_the_context_names_the_namespace_to_fall_back_on(server, other, teams, register):
    home, second, _, token = teams
    grant(other, home, home)
    grant(other, home, second)

    edge = register(kubeconfig(other, token=token, namespace=second))

    assert f"only {second} is watched" in server.api.get(edge)["note"]
    assert listed(server.api, edge) == {second: False}


def test_credentials_without_rights_say_so_until_they_get_some(server, other, teams, register):
    home, *_, token = teams
    edge = register(kubeconfig(other, token=token), until="unreachable")
    assert "If the credentials are limited" in server.api.get(f"{edge}/releases", 503)["detail"]

    grant(other, home, home)

    server.api.wait_for(edge, status="connected", fallback_namespace=home)


def test_the_default_cluster_works_with_a_role(serve, other, teams, tmp_path):
    home, second, _, token = teams
    grant(other, home, home)
    grant(other, home, second, ["secrets"])
    (tmp_path / "kubeconfig").write_text(kubeconfig(other, token=token))
    server, default = serve(KUBECONFIG=tmp_path / "kubeconfig"), "/clusters/default"
    assert "QUARTERDECK_NAMESPACES" in server.api.wait_for(default, status="connected", fallback_namespace=home)["note"]
    web = release_in(default, other, server.api, home, tmp_path, "web").install()
    web.apply(values={"greeting": "limited"})
    server.api.wait_for(web.path, revision=2, health="healthy")

    server.stop()
    server.environment["QUARTERDECK_NAMESPACES"] = f"{home}, {second}"
    server.start()

    blind = release_in(default, other, server.api, second, tmp_path, "web").install()
    eventually(lambda: "forbidden" in server.api.wait_for(blind.path, health="unknown")["health_reason"])
    assert server.api.get(default)["note"] == ""

import json
import os

import pytest

from project.kube import credentials, proxies
from project.kube.client import KubeClient
from project.kube.errors import Unreachable


def test_the_first_file_to_say_it_wins_and_paths_start_at_their_own_file(tmp_path):
    files = {
        "empty/config": "",
        "a/config": "\ufeff---\r\ncurrent-context: one\r\nusers: [{name: u, user: {tokenFile: token, exec: null}}]\r\n",
        "b/config": """
            current-context: two
            contexts: [{name: one, context: {cluster: c, user: u}}]
            clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1/k8s/', certificate-authority: ca}}]
            users: [{name: u, user: {token: later}}]""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text + "\n#" + "many clusters " * 100_000)

    context = credentials.load(os.pathsep.join(str(tmp_path / name) for name in ("absent", *files)))

    assert (context.server, context.user) == ("https://127.0.0.1:1/k8s", {"tokenFile": str(tmp_path / "a/token")})
    assert context.cluster["certificate-authority"] == str(tmp_path / "b/ca")


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        ({}, None, "it has no user named 'quarterdeck'"),
        ({"server": ""}, {}, "has no `server`"),
        ({"server": "ftp://127.0.0.1"}, {}, "`server` must be an address"),
        ({"proxy-url": "socks4://me:hunter2@127.0.0.1"}, {}, "`proxy-url` must be an address"),
        ({"proxy-url": "http://me:hunter2#@127.0.0.1"}, {}, "Percent-encode"),
        ({"certificate-authority-data": "hunter2!"}, {}, "is not base64"),
        ({"certificate-authority-data": "aHVudGVyMg=="}, {}, "is not a PEM certificate"),
        ({}, {"client-certificate-data": "aHVudGVyMg=="}, "not an unencrypted PEM pair"),
        ({}, {"token": "hunter2\nX-Other: 1"}, "not one line"),
        ({}, {"as": "ann\nX-Other: 1"}, "control character"),
        ({}, {"as": "ann", "as-groups": "team"}, "must be a list"),
        ({}, {"exec": "hunter2"}, "`exec` needs a `command`"),
        ({}, {"exec": {"command": "true", "apiVersion": "client.authentication.k8s.io/v1alpha1"}}, "v1beta1"),
        ({}, {"auth-provider": {"name": "azure"}}, "auth-provider azure gave no token"),
    ],
)
def test_a_fault_is_named_without_a_credential_before_anything_is_sent(tmp_path, cluster, user, message):
    document = credentials.Context("", {"server": "https://127.0.0.1:1", **cluster}, user).as_kubeconfig()
    (tmp_path / "config").write_text(json.dumps(document | ({"users": []} if user is None else {})))
    with pytest.raises(Unreachable) as problem:
        KubeClient(str(tmp_path / "config")).version()
    assert message in str(problem.value) and "hunter2" not in str(problem.value)


@pytest.mark.parametrize(
    ("server", "environment", "expected"),
    [
        ("https://api.corp.test", {"https_proxy": "gate:3128"}, "http://gate:3128"),
        ("https://api.corp.test", {"HTTPS_PROXY": "socks5://gate", "https_proxy": "other"}, "socks5h://gate:1080"),
        ("https://api.corp.test", {"HTTP_PROXY": "gate", "ALL_PROXY": "gate"}, None),
        ("http://api.corp.test", {"HTTP_PROXY": "gate"}, "http://gate:80"),
        ("https://[::1]:6443", {"HTTPS_PROXY": "gate"}, None),
        *(
            ("https://api.corp.test", {"HTTPS_PROXY": "gate", "NO_PROXY": f"other, {entry}"}, None)
            for entry in ("*", "corp.test", ".corp.test", "*.CORP.test", "api.corp.test:443")
        ),
        *(
            ("https://api.corp.test", {"HTTPS_PROXY": "gate", "no_proxy": entry}, "http://gate:80")
            for entry in ("orp.test", ".api.corp.test", "api.corp.test:6443")
        ),
        ("https://192.0.2.1", {"HTTPS_PROXY": "gate", "NO_PROXY": "192.0.2.0/24"}, None),
    ],
)
def test_the_environments_proxy_is_chosen_as_go_chooses_it(server, environment, expected):
    proxy = proxies.choose(server, "", environment)
    assert (proxy and proxy.url) == expected

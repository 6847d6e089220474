import json

import pytest

from project.clusters.kubeconfigs import rebuild
from project.common.errors import Invalid

SERVER = "https://127.0.0.1:6443"
PLAIN = f"""\
current-context: 2024
contexts:
- {{name: 2024, context: {{cluster: c, user: u, namespace: shop}}}}
- {{name: spare, context: {{cluster: c, user: spare}}}}
clusters:
- {{name: c, cluster: {{server: "{SERVER}/", extensions: [{{name: tool}}]}}}}
users:
- {{name: u, user: {{token: " hunter2 ", exec: null}}}}
- {{name: spare, user: {{token: another}}}}
"""


def upload(cluster=(), user=(), **more):
    return json.dumps(
        {
            "contexts": [{"name": "only", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": SERVER, **dict(cluster)}}],
            "users": [{"name": "u", "user": {"token": "hunter2", **dict(user)}}],
            **more,
        }
    )


@pytest.mark.parametrize("text", [PLAIN, "\ufeff" + PLAIN.replace("\n", " \r\n")])
def test_only_the_chosen_context_is_kept(text):
    rebuilt = rebuild(text)

    assert (rebuilt.context, rebuilt.server) == ("2024", SERVER)
    assert [entry["user"] for entry in rebuilt.document["users"]] == [{"token": "hunter2"}]
    assert [entry["cluster"] for entry in rebuilt.document["clusters"]] == [{"server": SERVER}]
    assert rebuilt.document["contexts"][0]["context"]["namespace"] == "shop"
    assert rebuild(text, " spare ").document["users"][0]["user"] == {"token": "another"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((upload(user={key: {"command": "login"}}), "run a program") for key in ("exec", "EXEC", "Auth-Provider")),
        *((upload(user={key: "a"}), "names a file") for key in ("tokenFile", "to\u212aenfile", "client-key")),
        (upload(user={"Client-Certificate": "a"}), "names a file"),
        (upload({"certificate-authority": "a"}), "names a file"),
        (upload(user={"as-groups": ["team"]}), "need `as`"),
        (upload(user={"as": "ann", "as-groups": "team"}), "a list of such texts"),
        (upload(user={"as": "ann", "as-user-extra": ["team"]}), "a mapping of such lists"),
        (upload({"proxy-url": "ftp://me:hunter2@127.0.0.1"}), "must be an address"),
        (upload({"proxy-url": "http://me:12/hunter2@127.0.0.1"}), "Percent-encode"),
        (upload({"proxy-url": "127.0.0.1:3128"}), "starts with http://"),
        (upload(user={"Token": "hunter2"}), "has `Token`"),
        (upload(user={"token": "hunter2\nX-Other: 1"}), "on one line"),
        (upload(user={"token": "REDACTED"}), "kubectl has hidden"),
        (upload(user={"token": 755}), "must be text"),
        (upload(user={"token": None}), "has no token"),
        (upload(user={"client-key-data": "aHVudGVyMg=="}), "lacks `client-certificate-data`"),
        (upload({"certificate-authority-data": "hunter2é"}), "not a PEM certificate"),
        (upload({"insecure-skip-tls-verify": "false"}), "without quotes"),
        (upload({"server": "https://me:hunter2@127.0.0.1"}), "no user name or password"),
        *((upload({"server": bad}), "must be an address") for bad in ("127.0.0.1", "https://[", "https://a:99999")),
        (upload(**{"current-context": "gone"}), "no context named 'gone'. It has: 'only'"),
        (upload(users=7), "no user named 'u'"),
        (PLAIN.replace("current-context: 2024", ""), "Name one of '2024', 'spare'"),
        (PLAIN.replace("{name: spare, user", "{name: u, user"), "more than one user"),
        ("", "has no `contexts`"),
        ("token: [hunter2", "line 2, column 1"),
    ],
)
def test_a_refusal_names_the_cause_and_no_credential(text, message):
    with pytest.raises(Invalid) as refusal:
        rebuild(text)
    assert message in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_lists_under_another_spelling_are_not_copied():
    unseen = [{"name": "u", "user": {"exec": {"command": "login"}}}]
    assert rebuild(upload(Users=unseen)).document == rebuild(upload()).document


def test_no_credentials_go_to_a_server_without_tls():
    assert rebuild(upload({"server": "http://127.0.0.1:8001"})).document["users"][0]["user"] == {}


def test_curls_spelling_of_a_socks_proxy_is_stored_as_helm_takes_it():
    (entry,) = rebuild(upload({"proxy-url": "socks5h://127.0.0.1:1080"})).document["clusters"]
    assert entry["cluster"]["proxy-url"] == "socks5://127.0.0.1:1080"

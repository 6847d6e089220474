import base64
import json
import re

import pytest

from project.common.errors import Invalid
from project.common.masking import Masker, names_a_secret


@pytest.fixture
def masker():
    return Masker(b"key")


@pytest.mark.parametrize("key", ["password", "rootPassword", "DB_PASS", "api-key", "APIKey", "clientSecret", "tokens"])
def test_names_of_secrets_are_recognised(key):
    assert names_a_secret(key)


@pytest.mark.parametrize("key", ["secretName", "existingSecret", "imagePullSecrets", "topologyKey", "key", "bypass"])
def test_references_and_lookalikes_are_not_secrets(key):
    assert not names_a_secret(key)


def test_masked_values_hide_every_secret_and_restore_exactly(masker):
    values = {
        "db": {"password": "hunter2", "pwd": 4711, "host": "db", "token": "", "secret": False},
        "credentials": [{"root": "root-user"}],
        "env": [{"name": "API_TOKEN", "value": "tok"}, {"name": "MODE", "value": "fast"}],
        "url": "amqp://me:pw@mq",
        "args": ["--login=hunter2"],
        "pem": "-----BEGIN PRIVATE KEY-----\nzzz",
    }

    masked = masker.values(values)

    for secret in ("hunter2", "4711", "root-user", '"tok"', ":pw@", "zzz"):
        assert secret not in json.dumps(masked)
    assert (masked["db"]["host"], masked["db"]["token"], masked["env"][1]["value"]) == ("db", "", "fast")
    assert masker.restore(masked) == values


def test_a_url_password_is_masked_even_if_part_of_the_url_is_another_secret(masker):
    masked = masker.values({"secret": "shop-user", "url": "amqp://shop-user:pw@mq"})

    assert ":pw@" not in masked["url"]
    assert masker.restore(masked)["url"] == "amqp://shop-user:pw@mq"


def test_a_placeholder_shows_a_change_but_depends_on_the_key(masker):
    one = masker.values({"password": "one"})

    assert one == Masker(b"key").values({"password": "one"})
    assert one != masker.values({"password": "two"})
    assert one != Masker(b"other").values({"password": "one"})


def test_an_unknown_placeholder_is_refused_with_its_path(masker):
    with pytest.raises(Invalid, match=r"^/db/0 holds a masked secret"):
        masker.restore({"db": ["x<secret:0123456789>"]})


@pytest.mark.parametrize("damage", [lambda mask: mask[:-1], lambda mask: mask[1:], lambda mask: f"{mask[:-3]}>"])
def test_a_damaged_placeholder_is_not_taken_for_a_password(masker, damage):
    with pytest.raises(Invalid, match=r"^/password holds a part of a masked secret"):
        masker.restore({"password": damage(masker.secret("hunter2"))})


def test_what_a_secret_object_holds_is_masked_under_any_name(masker):
    secret = {"kind": "Secret", "data": {"a": base64.b64encode(b"licence").decode()}, "stringData": {"b": "918273"}}
    masker.learn_objects([secret])

    shown = json.dumps([masker.values({"x": "licence", "y": 918273}), masker.object({"items": [secret]})])

    assert shown.count("<secret:") == 4


@pytest.mark.parametrize("spell", [str, json.dumps, lambda text: json.dumps(text, ensure_ascii=False)])
def test_text_hides_a_secret_plain_or_quoted(masker, spell):
    secret = 'hünter"2'
    masker.learn_values({"password": secret})

    assert "nter" not in masker.text(f"bad value {spell(secret)}")


def test_text_hides_the_lines_of_a_secret_that_was_indented_or_trimmed(masker):
    masker.learn_values({"password": "the-first-line\nthe-second-line\n"})

    assert "-line" not in masker.text("config:\n  the-first-line\n  the-second-line")


def test_masking_text_twice_changes_nothing_more(masker):
    once = masker.learn_values({"password": "secret"}).text("the password is secret")

    assert masker.text(once) == once != "the password is secret"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"config": "user: bob\npassword: p w # old\nport: 1"}, {"config": "user: bob\npassword: * # old\nport: 1"}),
        ({"config": "password: |\n  one\n  two\nport: 1"}, {"config": "password: |\n  *\nport: 1"}),
        ({"config": '{"api_key": "a\\"b", "port": 1}'}, {"config": '{"api_key": "*", "port": 1}'}),
        ({"config": "[db]\r\npassword = p w\r\nport = 1"}, {"config": "[db]\r\npassword = *\r\nport = 1"}),
        ({"config": "port 1\nrequirepass pw\n"}, {"config": "port 1\nrequirepass *\n"}),
        ({"db": "host=x password=pw user=bob"}, {"db": "host=x password=* user=bob"}),
        ({"db": "Server=x;Pwd=p;w;Database=y"}, {"db": "Server=x;Pwd=*;Database=y"}),
        ({"db": "jdbc:mysql://x/y?password=pw&ssl=true"}, {"db": "jdbc:mysql://x/y?password=*&ssl=true"}),
        ({"extraArgs": ["--password=p w", "--port=1"]}, {"extraArgs": ["--password=*", "--port=1"]}),
        ({"config": "x = 'a password=pw' # b"}, {"config": "x = 'a password=*' # b"}),
        ({"args": ["--token", "pw", "--port", "1"]}, {"args": ["--token", "*", "--port", "1"]}),
        ({"run": "curl -H 'Authorization: Bearer abc'"}, {"run": "curl -H 'Authorization: *'"}),
        ({"run": "login --password pw host"}, {"run": "login --password * host"}),
        ({"headers": {"Authorization": "Bearer x"}}, {"headers": {"Authorization": "*"}}),
        ({"auth": "Bearer abc.123"}, {"auth": "Bearer *"}),
        ({"slack": {"webhookUrl": "https://x/y"}}, {"slack": {"webhookUrl": "*"}}),
        ({"url": "https://hooks.slack.com/services/T0/B0/x"}, {"url": "https://hooks.slack.com/services/*"}),
        ({"existingPassword": "pw"}, {"existingPassword": "*"}),
    ],
)
def test_secrets_inside_texts_are_masked_and_restored(masker, values, expected):
    masked = masker.values(values)

    assert json.loads(re.sub(r"<secret:\w+>", "*", json.dumps(masked))) == expected
    assert masker.restore(masked) == values


def test_ordinary_settings_that_resemble_secrets_stay_readable(masker):
    values = {
        "image": "external-secrets:1.0",
        "authorization": {"mode": "Webhook"},
        "existingSecretPasswordKey": "db",
        "args": ["--tls-key=/etc/tls.key", "--password=$(PASSWORD)", "--use-token", "--token-file", "/token"],
        "config": "password: ${PASSWORD}\ntoken: false\nsecretName: db\nnote: Basic authentication",
    }

    assert masker.values(values) == values


@pytest.mark.parametrize("piece", ["password=", 'token:"', "a", " ", "://a:", "Bearer ", "existing", "pwd: |\n", "-"])
def test_a_huge_repetitive_text_is_masked_and_restored(masker, piece):
    """A quadratic search would not finish."""
    values = {"text": piece * (500_000 // len(piece))}

    assert masker.restore(masker.values(values)) == values


def test_masking_values_twice_changes_nothing_more(masker):
    once = masker.values({"secret": "shop-user", "urls": ["amqp://shop-user@mq", "amqp://shop-user:pw@mq?token=t"]})

    assert masker.values(once["urls"]) == once["urls"]


def test_a_secret_that_equals_a_name_is_masked_only_where_it_stands(masker):
    secret = {"kind": "Secret", "stringData": {"user": "postgres", "other": "hunter2"}}
    masker.learn_objects([secret, {"kind": "Service", "metadata": {"name": "postgres"}}])

    assert re.fullmatch(r'Service "postgres": <secret:\w+>', masker.text('Service "postgres": hunter2'))
    assert "postgres" not in json.dumps([masker.object(secret), masker.values({"password": "postgres"})])

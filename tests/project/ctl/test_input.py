"""What `ctl` reads and prints, which needs no Quarterdeck."""

import json

import pytest

from project.common import yaml
from project.common.errors import Invalid
from project.ctl import access, main, terminal, values


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "quarterdeck").mkdir()
    return tmp_path / "quarterdeck" / "ctl.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_as_people_save_them(config, encoding):
    config.write_text("url: http://127.0.0.1:9/deck/api/v1/\r\ntoken_file: token\r\n", encoding)
    config.with_name("token").write_text("Keep it safe:\r\n qd_abc \r\n\r\n", encoding)
    assert access.find() == access.Access("http://127.0.0.1:9/deck", "qd_abc", "")
    config.write_text("a:\r\n  b: grüß\r\n", encoding)
    assert values.from_files([str(config)]) == {"a": {"b": "grüß"}}


def test_a_saved_token_goes_only_to_its_own_server(config):
    config.write_text("{url: 'http://127.0.0.1:9', token: qd_abc}")
    with pytest.raises(Invalid, match="no token"):
        access.find(url="http://127.0.0.1:10")


def test_a_token_on_the_command_line_is_refused_and_not_repeated(capsys):
    assert main.run(["releases", "--token", "hunter2"]) == 2
    assert "hunter2" not in "".join(capsys.readouterr())


def test_an_empty_file_does_not_wipe_a_release(config):
    config.write_text("# nothing\n")
    with pytest.raises(Invalid, match="no values"):
        values.from_files([str(config)])
    config.write_text("{}")
    assert values.from_files([str(config)]) == {}


@pytest.mark.parametrize(
    ("text", "tree"),
    [("a.b=1.10", {"a": {"b": "1.10"}}), ("a=3", {"a": 3}), ("a=007", {"a": "007"}), (r"a\.b=true", {"a.b": True})],
)
def test_set_types_values_as_helm_does(text, tree):
    assert values.assignment(text, typed=True) == tree


@pytest.mark.parametrize("text", ["a", "a..b=1", "a[0]=1", "a=1,b=2", "a={x,y}"])
def test_set_refuses_what_helm_would_read_differently(text):
    with pytest.raises(Invalid):
        values.assignment(text, typed=True)


def test_control_codes_never_reach_the_terminal(capsys):
    text = "\x1b[31mred\x1b[0m \x1b]0;title\x07 \x9b2J \rover \u202e\x7f"
    terminal.say(text), terminal.note(text), terminal.table({"A": "a"}, [{"a": text}]), terminal.document(text)
    printed = "".join(capsys.readouterr())
    assert "red " in printed and printed.replace("\n", "").isprintable()


@pytest.mark.parametrize("status", [200, 302, 503])
def test_another_server_counts_as_unreachable(receiver, monkeypatch, capsys, status):
    receiver.status = status
    monkeypatch.setenv("QUARTERDECK_TOKEN", "qd_abc")
    assert main.run(["--url", receiver.url, "--json", "approve", "1", "--retry-for", "0"]) == 6
    (got,) = receiver.got
    assert got.headers["Idempotency-Key"] in json.loads(capsys.readouterr().out)["detail"]


def test_printed_values_read_back_whatever_they_hold(capsys):
    terminal.file(tree := {"a": "\x1b[31m \u202e grüß", "b": "1.10"})
    assert yaml.load_mapping(printed := capsys.readouterr().out, "it") == tree and printed.isascii()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("apply", "Name a stack file"),
        ("apply -f a -f b", "only once"),
        ("apply -f a --cluster eu", "goes with --helmfile"),
        ("apply -f a --exit-code", "Add --dry-run"),
        ("apply -f a --format markdown", "Add --dry-run"),
        ("apply --plan=", "it is empty"),
        ("promote shop/web --stage env=prod", "--version and"),
        ("promote eu/shop/web --version 1 --stage env=prod", "clusters with --stage"),
        ("promote shop/web --version 1 --stage env=", "is not a stage"),
        ("promote shop/web --version 1 --stage env=a,env=b", "is not a stage"),
        ("promote shop/web --version 1 --stage env=prod:sok=1m", "is none of"),
        ("install shop/web", "Name the chart"),
        ("install shop/web ./chart", "is on this machine"),
    ],
)
def test_a_bad_command_asks_no_server(receiver, monkeypatch, capsys, command, message):
    monkeypatch.setenv("QUARTERDECK_TOKEN", "qd_abc")
    assert main.run(["--url", receiver.url, *command.split()]) == 2
    assert message in capsys.readouterr().err and not receiver.got


def test_a_stage_of_a_promotion_may_have_settings_of_its_own(receiver, monkeypatch):
    monkeypatch.setenv("QUARTERDECK_TOKEN", "qd_abc")
    stages = "--stage env=staging:tests --stage env=prod,region=eu:soak=1h,at-once=2,name=europe"
    main.run(f"--url {receiver.url} promote shop/web --version 1.10 {stages} --soak 5m --approval".split())
    assert receiver.messages[0]["stages"] == [
        {"clusters": {"env": "staging"}, "soak": "300s", "tests": True},
        {"clusters": {"env": "prod", "region": "eu"}, "soak": "3600s", "atOnce": 2, "name": "europe", "approval": True},
    ]

import json
import logging

import pytest

from project.common import logs
from project.common.errors import Invalid

SECRETS = logs.passwords_in("postgres://quarterdeck:s3cr%40t-word@db/quarterdeck", "redis://:quarterdeck@cache", "")


def record(message, error=None):
    return logging.LogRecord("project.x", logging.ERROR, "", 0, message, (), error and (type(error), error, None))


def test_a_record_is_one_line_that_names_its_operation():
    formatter = logs.JsonFormatter([])
    with logs.about(7, "module:gateway"):
        line = formatter.format(record('two\nlines\u2028 "\udc80', ValueError("why")))
    assert len(line.encode().splitlines()) == 1
    expected = {"level": "error", "operation": 7, "target": "module:gateway", "exception": "ValueError: why"}
    assert json.loads(line).items() >= expected.items()
    assert "operation" not in json.loads(formatter.format(record("later")))


@pytest.mark.parametrize("formatter", [logs.TextFormatter, logs.JsonFormatter])
def test_secrets_are_hidden_in_messages_and_exceptions(formatter):
    text = "quarterdeck sent s3cr@t-word and Bearer abc.def-123 to https://me:hunter2@example.test"
    line = formatter(SECRETS).format(record(text, ValueError(text)))
    assert line.count("quarterdeck sent <secret> and Bearer <secret> to https://me:<secret>@example.test") == 2


@pytest.mark.parametrize(("level", "ours", "libraries"), [(" Debug", "DEBUG", "WARNING"), ("error", "ERROR", "ERROR")])
def test_the_level_never_turns_on_the_libraries_details(monkeypatch, level, ours, libraries):
    monkeypatch.setenv("QUARTERDECK_LOG_LEVEL", level)
    configuration = logs.configuration(["project"], [])
    assert (configuration["loggers"]["project"]["level"], configuration["root"]["level"]) == (ours, libraries)


@pytest.mark.parametrize("name", ["QUARTERDECK_LOG_LEVEL", "QUARTERDECK_LOG_FORMAT"])
def test_a_malformed_setting_is_refused_by_name(monkeypatch, name):
    monkeypatch.setenv(name, "loud")
    with pytest.raises(Invalid, match=f"{name} must be"):
        logs.configuration(["project"], [])

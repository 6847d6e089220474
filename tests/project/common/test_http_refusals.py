import pytest

from project.common import http_refusals

AZURE = (
    '\ufeff<?xml version="1.0"?><Error><Code>AuthenticationFailed</Code>'
    "<Message>It&apos;s not valid now.\nRequestId:1</Message></Error>"
)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"errors": [{"code": "TOOMANYREQUESTS", "message": "Pull limit reached."}]}', "Pull limit reached"),
        ('{"errors": [], "details": "incorrect username or password"}', "incorrect username or password"),
        (AZURE, "It's not valid now"),
        ("Blocked by policy\r\nAsk IT", "Blocked by policy"),
        ("No file at /a?sig=hush-hush", "No file at /a?sig=…"),
        ("x" * 295 + "hush-hush", "x" * 295 + "…"),
        *((unreadable, "") for unreadable in ("<html><h1>403</h1></html>", "{", "[" * 9000, '{"error": 1}', "\x1f\0")),
    ],
    ids=lambda text: text[:12].encode("unicode_escape").decode(),
)
def test_a_cause_is_one_line_without_what_was_sent(body, cause):
    assert http_refusals.cause(body.encode(), ["hush-hush", ""]) == cause

"""Loaded by schemathesis. See fuzzing.py."""

import zlib

import schemathesis

KNOWN = {
    "cluster": "default",
    "namespace": "default",
    "name": "shop",
    "repository": "uploads",
    "chart": "uploads/shop",
    "id": 1,
}


@schemathesis.hook
def before_call(context, case, kwargs):
    """Three requests in four name things that exist."""
    chance = zlib.crc32(repr((case.path_parameters, case.query, case.body)).encode(errors="replace"))
    if chance % 4 and case.method != "DELETE":
        for fields in (case.path_parameters, case.body if chance % 2 else None):
            if isinstance(fields, dict):
                fields.update({name: value for name, value in KNOWN.items() if name in fields})
    if case.path.endswith("/wait"):
        case.query = {**(case.query or {}), "seen": "other"}  # so that it does not wait


@schemathesis.check
def no_internal_error(context, response, case):
    """502 and 503 are right where a request names a server that cannot be reached."""
    assert response.status_code != 500, "Internal error"
    if response.status_code >= 400 and case.method != "HEAD" and response.status_code != 400:
        assert response.json()["type"].startswith("urn:quarterdeck:problem:")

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
    known = {**KNOWN, "namespace": "kube-node-lease"} if "/dogus" in case.path else KNOWN
    if chance % 4 and case.method != "DELETE":
        for fields in (case.path_parameters, case.body if chance % 2 else None):
            if isinstance(fields, dict):
                fields.update({name: value for name, value in known.items() if name in fields})
    # What follows keeps a request from ruining the later ones.
    if case.path.endswith(("/uninstall", "/delete", "/disable")):
        case.query = {"dry_run": "true"}
    if case.path.endswith("/wait"):
        case.query = {**(case.query or {}), "seen": "other"}
    if "/tokens/" in case.path and str((case.path_parameters or {}).get("id")) in ("1", "2"):
        case.path_parameters["id"] = 3  # neither the sandbox's nor its own
    if case.path.endswith("/freezes") and isinstance(case.body, dict) and "/" not in str(case.body.get("scope")):
        case.body["scope"] = "default/elsewhere"


@schemathesis.check
def no_internal_error(context, response, case):
    """502 and 503 are right where a request names a server that cannot be reached."""
    assert response.status_code != 500, "Internal error"
    if response.status_code > 400 and case.method != "HEAD":  # uvicorn has a 400 of its own
        assert response.json()["type"].startswith("urn:quarterdeck:problem:")

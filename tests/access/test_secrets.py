"""Secrets planted in a real module and a real release, and a viewer who reads all there is."""

import base64
import html
import itertools
import re
from contextlib import contextmanager

import httpx
import pytest

from tests.access.routes import every_route
from tests.modules_app.support import Platform, chart, enabled, hook, sets, writes
from tests.releases_app.releases.support import SHOP, Release
from tests.support.waiting import eventually

# Every secret begins so.
PLANTED = "pl4nted"
SHORT = "zebra"  # but for one that is a word
# Base64 spells it in one of three ways, by where in the text it stands.
SPELLINGS = [
    PLANTED,
    SHORT,
    *(base64.b64encode(f"{'x' * skip}{PLANTED}-".encode()).decode()[4:10] for skip in range(3)),
]

VAULT = """
apiVersion: v1
kind: Secret
metadata: {name: vault}
data: {phrase: {{ .Values.phrase | b64enc }} }
stringData: {url: "postgres://app:{{ .Values.db.password }}@db", file: "mode: fast\\nword: {{ .Values.word }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: careless, annotations: {note: {{ .Values.db.password | quote }} }}
data: {copy: {{ .Values.db.password | quote }}, words: {{ .Values.phrase | quote }} }
---
apiVersion: v1
kind: Secret
metadata: {name: of-hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
stringData: {word: {{ .Values.db.password }}-of-hook}
{{- if .Values.broken }}
---
apiVersion: v1
kind: Service
metadata: {name: broken}
spec: {type: {{ .Values.db.password }}, ports: [{port: 80}]}
{{- end }}
"""

# Chart.yaml does not list it, so Helm's record lacks its defaults.
SUBCHART = {
    "charts/cache/Chart.yaml": "{apiVersion: v2, name: cache, version: 1.0.0}",
    "charts/cache/values.yaml": f"password: {PLANTED}-of-subchart",
    "charts/cache/templates/all.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: cache}, "
    "data: {copy: {{ .Values.password }} }}",
}
# It makes up a password, and keeps it nowhere. The cause of its failure is for everyone.
TRACING = f"""set -x
WORD={PLANTED}-traced
cat "$VALUES_PATH" >&2
echo "password: {PLANTED}-said at postgres://app:{PLANTED}-url@db" >&2
test -z "$WORD" || exit 1
"""


def _values(edition, **more):
    values = {name: f"{PLANTED}-{name}-{edition}" for name in ("phrase", "word", "githubPat")}
    values |= {"db": {"password": f"{PLANTED}-value-{edition}"}, "tls": {"key": f"{PLANTED}-tls"}}
    return {**values, "basicAuth": {"pw": SHORT}, **more}


@pytest.fixture
def platform(tmp_path, cluster, namespace, serve):
    platform = Platform(tmp_path, cluster, namespace, serve)
    secret = {"metadata": {"name": "watched", "labels": {"watched": "yes"}}, "stringData": {"a": f"{PLANTED}-watched"}}
    cluster.api.create(f"/api/v1/namespaces/{namespace}/secrets", secret)
    platform.configure(gate=f"apiToken: {PLANTED}-config-1")
    watch = {"name": "secrets", "kind": "Secret", "labelSelector": {"matchLabels": {"watched": "yes"}}}
    watch |= {"namespace": {"nameSelector": {"matchNames": [namespace]}}, "jqFilter": ".data.a"}
    made = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "made", "namespace": namespace}}
    made["stringData"] = {"a": f"{PLANTED}-made"}
    tells = 'cat "$VALUES_PATH" "$BINDING_CONTEXT_PATH"\n'
    effects = sets("/gate/clientSecret", f"{PLANTED}-patch")
    effects += writes("KUBERNETES_PATCH_PATH", {"operation": "CreateOrUpdate", "object": made})
    files = {
        "modules/010-gate/values.yaml": f"gate: {{password: {PLANTED}-file}}",
        "modules/010-gate/hooks/tell": hook(tells + effects, beforeHelm=1, kubernetes=[watch]),
        "modules/020-failing/values.yaml": f"failing: {{password: {PLANTED}-failing}}",
        "modules/020-failing/hooks/fail": hook(TRACING, beforeHelm=1),
    }
    platform.start(enabled("gate", "failing"), chart("010-gate"), chart("020-failing"), files)
    return platform


@contextmanager
def logged_in(server, username, password):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as http:
        http.get("/login")
        form = {"username": username, "password": password}
        http.post("/login", data=form, headers={"X-CSRFToken": http.cookies["quarterdeck_csrf"]})
        http.headers["X-CSRFToken"] = http.cookies["quarterdeck_csrf"]
        yield http


def _addresses(api, namespace):
    """Every route that can be read, for each thing that it could show."""

    def ids(path, by):
        return sorted({by(each): each["id"] for each in api.get(path, limit=1000)["items"]}.values())

    operations = ids("/operations", lambda each: each["id"] if "release" in each["kind"] else each["title"])
    runs = ids("/hook-runs", lambda each: (each["hook"], each["trigger"]))
    hooks = ids("/hooks", lambda each: each["id"])
    objects = [("Secret", "vault"), ("Secret", "of-hook"), ("ConfigMap", "careless")]
    for route in every_route():
        if "GET" not in route.methods or route.pattern.endswith("/wait"):
            continue
        numbers = operations if "operations/" in route.pattern else runs if "runs/" in route.pattern else hooks
        names = ["gate", "failing"] if "modules/" in route.pattern else ["shop", "gate"]
        for name, number, (kind, object_name) in itertools.product(names, numbers, objects):
            given = dict.fromkeys(("id", "operation_id", "run_id", "hook_id", "binding_id"), number)
            yield route.path(
                **given, cluster="default", namespace=namespace, name=name, kind=kind, object_name=object_name
            )


def test_a_viewer_finds_no_secret_on_any_page_or_route(platform, cluster, namespace, tmp_path):
    api = platform.api
    shop = Release(cluster, api, namespace, tmp_path)
    notes = "Log in with {{ .Values.db.password }}. {{ .Values.basicAuth.pw }} opens the proxy."
    files = {**SHOP, **SUBCHART, "templates/vault.yaml": VAULT, "templates/NOTES.txt": notes}
    api.succeeded(api.post("/clusters/default/releases", {**shop.offer(files), "values": _values(1)}))
    shop.apply(values=_values(2))
    shop.fail(values=_values(3, refuse=f"{PLANTED}-value-3"))
    shop.fail(values=_values(4, broken=True))
    cluster.kubectl(
        "-n", namespace, "patch", "secret", "vault", "-p", f'{{"stringData": {{"phrase": "{PLANTED}-drift"}}}}'
    )
    platform.module("gate")
    platform.configure(gate=f"apiToken: {PLANTED}-config-2")
    eventually(lambda: platform.rendered("gate")["gate"]["apiToken"].endswith("2"))
    platform.error_of("failing", "password")
    assert PLANTED in str(api.get(f"{shop.path}/values", reveal=True))

    with logged_in(platform.server, "admin", platform.server.password) as admin:
        password = re.search(r"\b[0-9a-f]{24}\b", admin.post("/people", data={"name": "vi", "role": "viewer"}).text)[0]
    paths = set(_addresses(api, namespace))
    of_shop = {path for path in paths if "/shop/" in path}
    paths |= {f"{path}?revision=1" for path in of_shop if re.search("values|manifest|hooks", path)}
    paths |= {f"{path}?from=1&to=3" for path in of_shop if re.search("diff|compare", path)}
    paths |= {f"{path}?reveal=true" for path in paths if re.search(r"(values|manifest|hooks|settings|runs/\d+)$", path)}
    leaks, masked = [], set()
    with logged_in(platform.server, "vi", password) as viewer:
        for path in sorted(paths):
            response = viewer.get(path)
            assert response.status_code != 500, path
            text = html.unescape(response.text)
            leaks += [
                (path, *re.findall(f".{{0,80}}{re.escape(each)}.{{0,20}}", text)[:2])
                for each in SPELLINGS
                if each in text
            ]
            masked |= {path} if "<secret:" in text else set()
    assert not leaks, "\n".join(map(str, leaks))
    for shown in (
        "/values",
        "/manifest",
        "/diff",
        "/compare",
        "/drift",
        "/logs",
        "/hook-runs/",
        "/snapshot",
        "/settings",
    ):
        assert any(shown in path for path in masked), f"Nothing was planted in {shown}."

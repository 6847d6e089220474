import base64
import json
import re
from textwrap import dedent

from tests.releases_app.releases.support import SHOP, actions

VAULT = {
    **SHOP,
    "templates/NOTES.txt": "Log in with {{ .Values.db.password }}.",
    "templates/vault.yaml": """
        apiVersion: v1
        kind: Secret
        metadata: {name: vault}
        data:
          password: {{ .Values.db.password | b64enc }}
          licence: {{ .Values.licence | b64enc }}
          pin: {{ .Values.pin | toString | b64enc }}
        ---
        apiVersion: v1
        kind: Secret
        metadata: {name: migration, annotations: {helm.sh/hook: test}}
        stringData: {code: {{ .Values.code }} }
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: client, labels: {edition: {{ .Values.edition | default "free" }} }}
        data: {url: "postgres://shop:{{ .Values.db.password }}@db"}
    """,
}
OLD = {"db": {"password": "old-hunter2"}, "licence": "old-licence", "pin": 918273, "code": "old-code"}
NEW = {"db": {"password": "new-hunter2"}, "licence": "new-licence", "pin": 546372, "code": "new-code"}


def assert_hidden(*documents):
    text = re.sub(r"\d\d[.,]\d+", "", json.dumps(documents))  # a timestamp's fraction may equal a PIN
    for secret in (
        "old-hunter2",
        "new-hunter2",
        "old-licence",
        "new-licence",
        "old-code",
        "new-code",
        "918273",
        "546372",
    ):
        assert secret not in text
        assert base64.b64encode(secret.encode()).decode() not in text


def stored(shop):
    data = shop.cluster.api.get(f"{shop.secrets}/vault")["data"]
    return [base64.b64decode(data[key]).decode() for key in ("password", "licence", "pin")]


def test_secrets_are_masked_everywhere_until_an_admin_reveals_them(shop, server):
    shop.install(OLD, VAULT)

    plan = shop.preview(values=NEW)
    refusal = shop.preview(status=422, values={**NEW, "refuse": "new-hunter2 or old-licence"})
    operation = shop.apply(plan=plan["id"])

    assert actions(plan) == {"client": "update", "vault": "update"}
    assert all("<secret:" in change["diff"] for change in plan["changes"])
    assert "refused: <secret:" in refusal["detail"]
    pages = [shop.api.get(f"{shop.path}/{page}") for page in ("values", "manifest", "history", "resources")]
    logs = shop.api.get(f"/operations/{operation['id']}/logs")
    assert_hidden(plan, refusal, operation, pages, logs, shop.preview("rollback"), server.output)
    database = b"".join(path.read_bytes() for path in (server.folder / "data").glob("*.sqlite3*"))
    assert b"release.upgrade" in database
    assert b"hunter2" not in database
    assert shop.api.get(f"{shop.path}/values", reveal=True)["values"] == NEW
    assert shop.api.get(f"{shop.path}/manifest", reveal=True)["notes"] == "Log in with new-hunter2."


def test_masked_values_that_are_sent_back_keep_the_real_secrets(shop):
    shop.install(OLD, VAULT)
    masked = shop.api.get(f"{shop.path}/values")["values"]

    shop.apply(values={**masked, "greeting": "moin"})

    assert (shop.greeting, stored(shop)) == ("moin", ["old-hunter2", "old-licence", "918273"])
    unknown = shop.request(status=422, values={**masked, "licence": "<secret:0123456789>"})
    assert unknown["detail"].startswith("/licence holds a masked secret")


def test_a_failed_revision_shows_no_secret_and_its_masked_values_can_be_corrected(shop):
    shop.install(OLD, VAULT)

    refused = [each["id"] for each in shop.preview(values={**NEW, "edition": "not a label"})["refusals"]]
    failed = shop.fail(values={**NEW, "edition": "not a label new-licence"}, accept_refusals=refused)

    assert "not a label <secret:" in failed["error"]
    release = shop.api.wait_for(shop.path, revision=2, status="failed")
    assert_hidden(failed, release, shop.api.get(f"/operations/{failed['id']}/logs"))

    masked = shop.api.get(f"{shop.path}/values")["values"]
    assert_hidden(shop.preview(values={**OLD, "greeting": masked["db"]["password"]}))
    corrected = shop.apply(values={**masked, "edition": "paid"})

    assert corrected["plan"]["from_revision"] == 1
    assert stored(shop) == ["new-hunter2", "new-licence", "546372"]


def test_a_value_stays_masked_when_the_chart_no_longer_puts_it_into_a_secret(shop):
    vault = "{{- if not .Values.existingSecret }}\n" + dedent(VAULT["templates/vault.yaml"]) + "{{- end }}"
    shop.install(OLD, {**VAULT, "templates/vault.yaml": vault})
    shop.apply(values={**shop.api.get(f"{shop.path}/values")["values"], "existingSecret": "mine"})

    masked = shop.api.get(f"{shop.path}/values")["values"]
    operation = shop.apply(values={**masked, "existingSecret": ""})

    assert_hidden(masked, operation, shop.preview("rollback"))
    assert stored(shop) == ["old-hunter2", "old-licence", "918273"]


def test_a_charts_default_password_is_masked_and_names_are_not(shop):
    files = {
        "Chart.yaml": SHOP["Chart.yaml"],
        "values.yaml": "{auth: {password: old-hunter2}, port: 1}",
        "templates/all.yaml": """
            {apiVersion: v1, kind: Secret, metadata: {name: login},
             stringData: {user: postgres, db: {{ .Release.Namespace }} }}
            ---
            {apiVersion: v1, kind: ConfigMap, metadata: {name: postgres},
             data: {login: "{{ .Values.auth.password }} {{ .Values.port }}", home: {{ .Release.Namespace }} }}
        """,
    }
    shop.install({}, files)

    plan, manifest = shop.preview(values={"port": 2}), shop.api.get(f"{shop.path}/manifest")

    assert_hidden(plan, manifest)
    assert actions(plan) == {"postgres": "update"}
    assert f"home: {shop.namespace}" in manifest["manifest"]

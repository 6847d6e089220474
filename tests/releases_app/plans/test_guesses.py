"""A planner's guesses at a secret get the same answer, whether or not one of them is right."""

import json
import re
from contextlib import ExitStack

import pytest

from releases_app.plans.discretion import WITHHELD
from tests.releases_app.plans.test_blindness import CHART, PASSWORD, diff_of
from tests.releases_app.releases.support import Release, archive_of
from tests.releases_app.stacks.support import local
from tests.support.waiting import eventually

GUESSES, PINS = [f"wint3r{number}sun" for number in range(5)], [73190000 + number for number in range(5)]
GUESSED, UNGUESSED = (GUESSES[3], PINS[3]), ("wint3r8sun", 73190008)
# The request does not hold these as text.
EACH = 'range $n := until 5 }}{{ $guess := printf "wint3r%dsun" $n'
ALL = '{{ range until 5 }}{{ printf "wint3r%dsun " . }}{{ end }}'
NAMED = {f"password{number}": guess for number, guess in enumerate(GUESSES)}
SECTIONS = {f"db{number}": {"password": guess} for number, guess in enumerate(GUESSES)}
MASK = re.compile("secret:([0-9a-f]{10})", re.IGNORECASE)
CONFIG = "{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {file: {{ quote .Values.config }} }}"
# The guess in the first rendering, and something else in the one with other masks.
IN_TURN = "{{ ternary $guess `x` (eq (upper $.Values.password) $.Values.seen) }}"


def each(template):
    return f"{{{{ {EACH} }}}}{template}{{{{ end }}}}"


def document(kind="ConfigMap", name="a", rest="", labels=""):
    return f"\n---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}, labels: {{ {labels} }} }}, {rest} }}"


def web(extra):
    return CHART["templates/web.yaml"].replace('host=db"}]', f'host=db"}}, {extra}]')


def upgrade(**values):
    return lambda planned, mask: (f"{planned.path}/upgrade", {"values": values, "reuse_values": True})


def stack(files=None, name="shop", values=lambda mask: {"password": mask}):
    def request(planned, mask):
        release = {"name": name, "namespace": planned.namespace, "chart": "./app", "values": [values(mask)]}
        return "/stacks", {"name": planned.namespace, "releases": [release], "charts": local(CHART | (files or {}))}

    return request


def escaped(planned, mask):
    key = " ".join(f"\\x{ord(guess[0]):x}{guess[1:]}" for guess in GUESSES)
    return f"{planned.path}/upgrade", {"values": f'"{key}": <secret:0123456789>'}


SUBCHARTS = {
    f"charts/sub{number}/{file}": text
    for number, guess in enumerate(GUESSES)
    for file, text in {
        "Chart.yaml": f"{{apiVersion: v2, name: sub{number}, version: 1.0.0}}",
        "values.yaml": f"password: {guess}",
        "templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Chart.Name }} }, "
        "data: {text: {{ .Values.password | quote }} }}",
    }.items()
}
WITH_GUESSES = {
    "values.yaml": json.dumps({"image": "web:1", "probe": {}, **SECTIONS}),
    "templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: '{{ toJson .Values }}'}}",
}
COPIES = each(document("Secret", "login", f"stringData: {{address: 'postgres://app:{IN_TURN}@db/shop'}}"))
PIN = document("Secret", "pin", "stringData: {pin: {{ quote .Values.pin }} }")
WAYS = {
    "plain values": (200, upgrade(words=GUESSES, sentence=" ".join(GUESSES))),
    "secret values": (200, upgrade(**SECTIONS)),
    "beside a mask": (200, stack(values=lambda mask: {"password": mask, "words": GUESSES})),
    "entries of a list": (200, upgrade(env=[{"name": "PASSWORD", "value": guess} for guess in GUESSES])),
    "lines of a text": (200, upgrade(config="".join(f"password: {guess}\n" for guess in GUESSES))),
    "a ConfigMap": (200, upgrade(more=document(rest=f"data: {{a: {ALL} }}"))),
    "a Secret": (200, upgrade(more=document("Secret", rest=f"data: {{ {each('k{{ $n }}: {{ b64enc $guess }},')} }}"))),
    "names": (200, upgrade(more=each(document(name="{{ $guess }}")))),
    "kinds": (200, upgrade(more=each(document("{{ $guess }}")))),
    "a failure": (422, upgrade(more="{{ $all := `` }}" + each("{{ $all = cat $all $guess }}") + "{{ fail $all }}")),
    "a refusal": (200, upgrade(more=document(labels=f"a: '{ALL}'"))),
    "floats": (200, upgrade(more="# " + " ".join(f"{pin / 1e7:.7f}".rstrip("0") + "e+07" for pin in PINS))),
    "numbers": (200, upgrade(numbers=PINS, more="# {{ .Values.numbers }}")),
    "an escaped key": (422, escaped),
    "another release": (200, stack(name="other", values=lambda mask: {"password": "x", **SECTIONS})),
    "a chart's defaults": (200, stack(WITH_GUESSES)),
    "a mask among a chart's defaults": (422, stack(WITH_GUESSES, name="other")),
    "subcharts' defaults": (200, stack(SUBCHARTS)),
    "beside the secret": (200, stack({"templates/web.yaml": web(each("{name: G{{ $n }}, value: {{ $guess }} },"))})),
    "refused beside the secret": (200, stack({"templates/web.yaml": web(f"{{name: 'a={ALL}', value: a}}")})),
    "copies of an object": (
        200,
        stack({"templates/zz.yaml": COPIES}, values=lambda mask: {"password": mask, "seen": mask.upper()}),
    ),
}


@pytest.fixture
def planned(cluster, server, shop, tmp_path):
    return Release(cluster, server.api_as("planner"), shop.namespace, tmp_path)


def numbered(text, seen):
    """Masks differ with the secret. What counts is which equal each other, or those that a viewer has `seen`."""
    numbers = {digits: number for number, digits in enumerate(dict.fromkeys(MASK.findall((seen + text).lower())))}
    text = MASK.sub(lambda found: f"mask {numbers[found[1].lower()]}", text)
    return re.sub("checksum: [0-9a-f]{64}", "checksum", text)


def test_no_answer_tells_whether_a_guess_is_right(shop, planned):
    def answers(password, pin):
        values = {"password": password, "pin": pin, "env": [{"name": "A"}, {"name": "PASSWORD", "value": password}]}
        shop.install({**values, "config": f"password: {password}\n"}, CHART | {"templates/pin.yaml": PIN})
        mask = planned.api.get(f"{shop.path}/values")["values"]["password"]
        seen = json.dumps([planned.api.get(f"{shop.path}/{part}") for part in ("values", "manifest")])
        found = {}
        for way, (status, request) in WAYS.items():
            path, body = request(planned, mask)
            answer = planned.api.http.post(path, json=body, params={"dry_run": True})
            found[way] = answer.status_code == status and numbered(answer.text, seen)
        shop.helm("uninstall")
        eventually(lambda: planned.api.http.get(shop.path).status_code == 404)
        return found

    right, wrong = answers(*GUESSED), answers(*UNGUESSED)
    assert [way for way in WAYS if not wrong[way] or right[way] != wrong[way] or UNGUESSED[0] in wrong[way]] == []


def test_secrets_that_a_planner_sends_as_they_are_do_not_show_as_changed(shop, planned):
    files = {**CHART, "templates/config.yaml": CONFIG}
    env, config = [{"name": "PASSWORD", "value": PASSWORD}], f"level: info\npassword: {PASSWORD}\n"
    shop.install({"password": PASSWORD, "env": env, "config": config}, files)
    values = {"password": PASSWORD, "env": [{"name": "A", "value": "b"}, *env], "config": f"port: 80\n{config}"}

    plan, operators = planned.preview(values=values), shop.preview(values=values)

    assert (plan["changes"], plan["values_diff"]) == (operators["changes"], operators["values_diff"])
    assert [line for line in diff_of(plan, "config").splitlines() if line[0] in "+-"] == ["+    port: 80"]


def test_a_secret_that_someone_else_put_into_an_object_stays_hidden(cluster, shop, planned):
    shop.install({"password": "plain-letters"}, CHART)
    theirs = {"name": "web", "env": [{"name": "MOTTO", "value": "plain-letters"}], "ports": [{"containerPort": 1}]}
    patch = json.dumps({"spec": {"template": {"spec": {"containers": [theirs]}}}})
    cluster.kubectl("patch", "deployment", "web", "-n", shop.namespace, "--patch", patch)

    path, body = stack({"templates/web.yaml": web("{name: A, value: b}")})(planned, "another-0ne")
    (release,) = planned.api.preview(path, body)["releases"]

    changed = [line for line in diff_of(release["plan"], "web").splitlines() if line[0] in "+-"]
    assert "name: MOTTO" in diff_of(release["plan"], "web") and "plain-letters" not in json.dumps(release)
    assert len([line for line in changed if "value:" in line]) == 3  # DSN before and after, and A


def test_a_refusal_of_an_object_with_a_secret_names_only_the_field(shop, planned):
    shop.install({"password": PASSWORD}, CHART)
    changed = CHART["templates/web.yaml"].replace("{app: web}", "{app: other}").replace("{{ .Values.password }}", "")
    path, body = stack({"templates/web.yaml": changed})(planned, PASSWORD)

    (refusal,) = planned.api.preview(path, body)["releases"][0]["plan"]["refusals"]

    assert refusal["message"] == f"spec.selector: Invalid value, field is immutable. {WITHHELD}"


@pytest.mark.parametrize("name", ["password", "word"])
def test_a_secret_that_a_planner_sends_twice_is_hidden_twice(shop, planned, name):
    files = {path: text.replace(".Values.password", f".Values.{name}") for path, text in CHART.items()}
    shop.install({name: PASSWORD}, files)

    plan = planned.preview(values={name: PASSWORD, "greeting": f"log in with {PASSWORD} now"})
    failure = planned.preview(status=422, values={name: PASSWORD, "refuse": f"not {PASSWORD}"})

    assert "log in with <secret:" in diff_of(plan, "settings") and PASSWORD not in json.dumps([plan, failure])


def test_a_policy_cannot_quote_a_secret_of_the_record(cluster, shop, planned):
    shop.install({"password": PASSWORD}, CHART)
    cluster.kubectl("delete", "secret", "login", "-n", shop.namespace)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": shop.namespace}}}
    policy = {"matchConstraints": {"resourceRules": [rule], **here}}
    policy["validations"] = [{"expression": "false", "messageExpression": "'weak: ' + string(object.data.password)"}]
    binding = {"policyName": shop.namespace, "validationActions": ["Deny"]}

    with ExitStack() as made:
        for plural, spec in (("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)):
            path = f"/apis/admissionregistration.k8s.io/v1/{plural}"
            cluster.api.create(path, {"metadata": {"name": shop.namespace}, "spec": spec})
            made.callback(cluster.api.delete, f"{path}/{shop.namespace}")
        eventually(lambda: "weak: " in json.dumps(shop.preview()["refusals"]))
        (refusal,) = planned.preview()["refusals"]

    assert refusal["message"] == f"ValidatingAdmissionPolicy '{shop.namespace}'. {WITHHELD}"


def test_a_new_version_of_a_subchart_keeps_the_masks_of_its_defaults(shop, planned):
    def request(version):
        inner = {**CHART, "Chart.yaml": f"{{apiVersion: v2, name: db, version: {version}}}"}
        inner["values.yaml"] = f"{{password: {PASSWORD}, image: 'web:1'}}"
        files = {"Chart.yaml": CHART["Chart.yaml"], f"charts/db-{version}.tgz": archive_of(inner, "db/")}
        release = {"name": "shop", "namespace": shop.namespace, "chart": "./app"}
        return {"name": shop.namespace, "releases": [release], "charts": local(files)}

    shop.api.succeeded(shop.api.post("/stacks", request("1.0.0"), 202))

    (release,) = planned.api.preview("/stacks", request("1.0.1"))["releases"]
    assert release["action"] == "adopt"

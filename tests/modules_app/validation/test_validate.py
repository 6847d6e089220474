import io
import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from django.core.management import call_command

from tests.support.cluster import helm_binary
from tests.support.files import write_files
from tests.support.server import MANAGE, REPOSITORY

SCHEMA = """
    type: object
    required: [host]
    properties:
      host: {type: string, minLength: 1}
      replicas: {type: integer, default: 1}
      mode: {type: string, enum: [fast, safe]}
"""
CRD = """
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: ships.example.test}
    spec:
      group: example.test
      scope: Cluster
      names: {plural: ships, kind: Ship}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""


def hook(config):
    return f"#!/bin/sh\necho '{config}'\n"


@pytest.fixture
def validate(tmp_path, monkeypatch, settings):
    """Gives `(level, file, message)` for each finding. The test has no database, so any query would fail it."""
    monkeypatch.chdir(tmp_path)
    settings.HELM_BINARY = str(helm_binary())

    def run(files, *arguments):
        write_files(tmp_path, files)
        with suppress(SystemExit):
            call_command("validate", *(arguments or ["."]), "--format=json", stdout=(output := io.StringIO()))
        return [tuple(finding.values()) for finding in json.loads(output.getvalue())["findings"]]

    return run


def assert_found(findings, *expected):
    assert [finding[:2] for finding in findings] == [each[:2] for each in expected], findings
    for (*_, message), (*_, words) in zip(findings, expected, strict=True):
        assert words in message


def command(*arguments):
    environment = {"QUARTERDECK_DATA_DIR": "/dev/null/unusable", "DATABASE_URL": "unusable"}
    environment = {**os.environ, **environment, "QUARTERDECK_HELM": str(helm_binary())}
    return subprocess.run(
        [sys.executable, MANAGE, "validate", *arguments], env=environment, capture_output=True, text=True
    )


def test_the_examples_are_clean_with_no_data_folder_or_database():
    result = command(REPOSITORY / "examples", "--config-map", REPOSITORY / "examples/config-map.yaml")

    assert result.returncode == 0, result
    assert result.stdout.endswith("charts: 0 errors and 0 warnings.\n")


def test_only_errors_fail_the_command(tmp_path):
    write_files(tmp_path, {"values.yaml": "wbeEnabled: true", "010-web/values.yaml": ""})
    warned = command(tmp_path)
    write_files(tmp_path, {"values.yaml": "webEnabled: maybe"})
    failed = command(tmp_path)

    assert (warned.returncode, warned.stdout.split(":")[0]) == (0, "warning")
    assert (failed.returncode, failed.stdout.splitlines()) == (
        1,
        ["error: values.yaml: webEnabled must be true or false.", "Checked 1 module: 1 error and 0 warnings."],
    )


def test_every_fault_of_a_module_is_reported_at_once(validate, tmp_path):
    write_files(tmp_path, {"010-web/enabled": hook(""), "010-web/hooks/idle.sh": hook("")})
    for name in ("enabled", "hooks/idle.sh"):
        (tmp_path / "010-web" / name).chmod(0o644)

    findings = validate(
        {
            "values.yaml": "web: {mode: slow}",
            "010-web/values.yaml": "{webEnabled: maybe, web: {replicas: many}}",
            "010-web/module.yaml": "{repairDrift: 2, requires: [db, mq]}",
            "010-web/openapi/config-values.yaml": SCHEMA,
            "010-web/crds/a.yaml": CRD.replace("Cluster", "World"),
            "010-web/crds/b.yaml": "kind: Service",
            "010-web/crds/c.yml": CRD,
            "010-web/hooks/a.sh": hook('{"configVersion": "v1", "schedule": [{"crontab": "often"}]}'),
            "010-web/hooks/b.sh": hook('{"configVersion": "v1", "beforeAll": 1}'),
            "010-web/hooks/helper.py": "X = 1",
            "010-web/templates/a.yaml": "{{ if }}",
            "010-web/templates/b.yaml": "{{ nonsense }}",
            "020-Bad_Name/values.yaml": "a: [",
        }
    )

    assert_found(
        sorted(findings, key=lambda finding: finding[1]),
        ("error", "010-web/crds/a.yaml", "`spec.scope`"),
        ("error", "010-web/crds/b.yaml", "`kind`"),
        ("warning", "010-web/crds/c.yml", "is ignored"),
        ("error", "010-web/enabled", "not executable"),
        ("error", "010-web/hooks/a.sh", "schedule[0].crontab"),
        ("error", "010-web/hooks/b.sh", "`beforeAll` is only for global hooks"),
        ("warning", "010-web/hooks/idle.sh", "not executable"),
        ("error", "010-web/module.yaml", "`repairDrift`"),
        ("error", "010-web/module.yaml", "names db"),
        ("error", "010-web/module.yaml", "names mq"),
        ("error", "010-web/templates/a.yaml", "missing value for if"),
        ("error", "010-web/templates/b.yaml", '"nonsense" not defined'),
        ("error", "010-web/values.yaml", "webEnabled must be true or false"),
        ("error", "010-web/values.yaml", "web.replicas must be a whole number"),
        ("error", "020-Bad_Name", "cannot be a module"),
        ("error", "020-Bad_Name/values.yaml", "line 2"),
        ("error", "values.yaml", "web.mode must be one of"),
    )


def test_what_a_hook_or_the_config_map_may_supply_is_no_error(validate):
    findings = validate(
        {
            "010-web/openapi/values.yaml": SCHEMA,
            "010-web/templates/a.yaml": '{{ required "no host" .Values.web.host }}',
            "020-db/openapi/values.yaml": SCHEMA,
            "020-db/values.yaml": "db: {host: ''}",
        }
    )

    assert_found(
        findings,
        ("warning", "020-db/values.yaml", "db.host must have at least 1 character"),
        ("warning", "010-web/templates/a.yaml", "no host"),
    )


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("templates/a.yaml", "a: [", "YAML parse error"),
        ("templates/a.yaml", '{{ include "gone" . }}', '"gone"'),
        ("Chart.yaml", "{apiVersion: v2, name: web}", "version is required"),
        ("openapi/values.yaml", "type: thing", "type"),
    ],
)
def test_a_fault_that_no_value_cures_is_an_error(validate, file, text, words):
    assert_found(validate({f"010-web/{file}": text}), ("error", f"010-web/{file}", words))


def test_the_config_map_is_checked_and_reaches_the_chart(validate):
    files = {
        "modules/010-web/openapi/config-values.yaml": SCHEMA,
        "modules/020-db/templates/a.yaml": '# {{ required "no host" .Values.db.host }}',
        "global-hooks/openapi/config-values.yaml": "{type: object, properties: {domain: {type: string}}}",
        "map.yaml": """
            kind: ConfigMap
            data:
              global: "domian: x"
              webEnabled: "true"
              web: "{replicas: two, host: a, mode: slow}"
              db: "host: a"
              dbEnabled: true
              dbMaintenance: sometimes
              webEnabeld: "true"
        """,
    }

    assert_found(
        validate(files, ".", "--config-map=map.yaml"),
        ("error", "map.yaml", "`data.dbEnabled` must be text; put it in quotes"),
        ("warning", "map.yaml", "Did you mean webEnabled?"),
        ("error", "map.yaml", "global.domian is not in the schema (did you mean domain?)"),
        ("error", "map.yaml", "web.replicas must be a whole number"),
        ("error", "map.yaml", "web.mode must be one of"),
        ("error", "map.yaml", "key dbMaintenance must be"),
    )


def test_a_single_module_is_checked_without_its_neighbours(validate):
    files = {"010-web/module.yaml": "requires: [db, mq]", "020-db/values.yaml": "a: ["}

    assert_found(validate(files, "010-web"), ("warning", "010-web/module.yaml", "names mq"))


def test_hooks_are_asked_for_their_place_and_see_no_cluster(validate, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    files = {
        "modules/010-web/hooks/a": '#!/bin/sh\necho "[$KUBECONFIG $KUBERNETES_SERVICE_HOST]"; exit 3',
        "global/a": hook('{"configVersion": "v1", "beforeAll": 1}'),
        "global/b": hook('{"configVersion": "v1", "beforeHelm": 1}'),
        "shell/a": hook('{"configVersion": "v1", "beforeAll": 1}'),
    }

    assert_found(
        validate(files, "modules", "--global-hooks=global", "--shell-hooks=shell"),
        ("error", "modules/010-web/hooks/a", "exited with code 3: [/dev/null ]"),
        ("error", "global/b", "`beforeHelm` is only for"),
        ("error", "shell/a", "`beforeAll` is only for"),
    )


def test_a_missing_helm_is_said_once(validate, settings):
    settings.HELM_BINARY = "/dev/null/helm"

    findings = validate({"010-a/templates/a.yaml": "{{", "020-b/templates/a.yaml": "{{"})

    assert_found(findings, ("warning", ".", "No chart was rendered. Helm is missing"))


@pytest.mark.parametrize(
    ("arguments", "file", "words"),
    [
        (["typo"], "typo", "is not a folder"),
        (["empty"], "empty", "No module was found"),
        (["010-web", "--config-map=typo.yaml"], "typo.yaml", "cannot be read"),
        (["010-web", "--config-map=010-web/module.yaml"], "010-web/module.yaml", "no object with `kind: ConfigMap`"),
    ],
)
def test_a_wrong_path_never_passes(validate, arguments, file, words):
    findings = validate({"empty/.keep": "", "010-web/module.yaml": "requires: []"}, *arguments)

    assert_found(findings, ("error", file, words))


@pytest.mark.parametrize("folder", ["modules/010-web/hooks", "global-hooks", "global-hooks/hooks"])
def test_go_hooks_are_reported_until_they_are_ported(validate, folder):
    sources = ("find.go", "deep/find.go", "find_test.go", "copy_secret.go", "tag.go", "lib/a.go", "vendor/x/a.go")
    files = {
        "modules/010-web/values.yaml": "",
        **{f"{folder}/{name}": "package hooks" for name in (*sources, "idle.go")},
        **{f"{folder}/{name}": hook('{"configVersion": "v1", "onStartup": 1}') for name in ("copy-secret.sh", "tag")},
        f"{folder}/idle.py": "HELPER = 1",
    }

    assert_found(
        validate(files),
        *(("warning", f"{folder}/{name}", f"{name} is a Go hook") for name in ("deep/find.go", "find.go", "idle.go")),
    )


def test_a_compiled_hook_that_lost_its_mode_is_reported(validate):
    findings = validate({"010-web/hooks/batch": b"\x7fELF", "010-web/hooks/speedups.so": b"\x7fELF"})

    assert_found(findings, ("warning", "010-web/hooks/batch", "not executable"))


@pytest.mark.parametrize(
    ("files", "level", "file"),
    [
        ({"modules/values.yaml": ""}, "error", "modules"),
        ({"modules/.keep": "", "global-hooks/.keep": ""}, "error", "modules"),
        ({"global-hooks/.keep": ""}, "error", "."),
        (
            {"modules/.keep": "", "global-hooks/a": hook('{"configVersion": "v1", "onStartup": 1}')},
            "warning",
            "modules",
        ),
        ({"global-hooks/a": hook('{"configVersion": "v1", "onStartup": 1}')}, "warning", "."),
    ],
)
def test_a_tree_with_no_module_is_reported(validate, files, level, file):
    assert_found(validate(files), (level, file, "No module was found"))


def test_a_folder_above_the_modules_names_the_one_that_was_meant(validate, tmp_path):
    findings = validate({"addons/010-web/Chart.yaml": "", "docs/index.md": ""})

    assert_found(
        findings,
        ("error", ".", f"Name {tmp_path}/addons."),
        ("warning", "addons", "There are modules inside it"),
        ("warning", "docs", "has no chart, hook"),
    )


def test_folders_that_hold_nothing_of_a_module_do_not_pass_in_silence(validate):
    assert_found(validate({"src/main.go": ""}), ("warning", "src", "has no chart, hook"))

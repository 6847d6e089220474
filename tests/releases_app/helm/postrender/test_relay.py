"""Real Helm runs the post-renderer, and gets what a preview computes."""

import os
import tempfile

import pytest

from project.processes import children
from releases_app.helm import manifests
from releases_app.helm.failures import HelmFailed
from releases_app.helm.postrender import edits, relay
from releases_app.helm.postrender.edits import PullSecret, Rules
from tests.support.cluster import helm_binary
from tests.support.files import write_files

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("major", [3, 4], ids="helm{}".format)]

RULES = Rules([PullSecret("registry.test", "pull", ("shop",))], {"team": "on"})
CHART = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "templates/web.yaml": """
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: web
          labels: &labels {app: web}
          annotations: &notes {owner: shop}
        spec:
          selector: {matchLabels: *labels}
          template:
            metadata: {annotations: *notes}
            spec:
              automountServiceAccountToken: no
              volumes: [{name: keys, secret: {defaultMode: 0755}}]
              containers:
                - name: web
                  image: registry.test/web:1
                  args: ["on", "0755", "1e3", "12:30", "2024-01-01", "", "~", "🚀 é", "a\\n---\\nb\\n", "y", "0o7"]
                  env: [{name: A, value: "1"}, {name: B, value: $(A)}, {name: A, value: "2"}]
    """,
    "templates/text.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: text}
        data:
          last: "ends with blank lines\\n\\n\\n"
          more: {{ repeat 200000 "x" }}
    """,
    "templates/list.yaml": """
        apiVersion: v1
        kind: List
        items:
          - {apiVersion: v1, kind: Pod, metadata: {name: one}, spec: {containers: [{image: registry.test/one}]}}
    """,
}


def objects(manifest):
    return {item.identity: (item.source, item.body) for item in manifests.parse(manifest, "shop")}


def template(major, chart, arguments=(), environment=None, permit=None):
    command = [helm_binary(major), "template", "shop", chart, "--namespace=shop", *arguments]
    permit, environment = permit or children.Unconditional(), os.environ | (environment or {})
    done = children.run(command, name="Helm", permit=permit, timeout=60, env=environment)
    if done.exit_code:
        raise HelmFailed(done)
    return done.stdout.decode()


def paused(major, chart, printed, patience=60):
    """What Helm prints in the end is added to `printed`."""
    start = lambda *attachment: printed.append(template(major, chart, *attachment))  # noqa: E731
    return relay.paused(start, major, children.Unconditional(), patience)


@pytest.fixture
def chart(tmp_path):
    return write_files(tmp_path / "chart", CHART)


def test_helm_renders_what_the_preview_computed(major, chart):
    preview, printed = edits.apply(template(major, chart), "shop", RULES), []

    with paused(major, chart, printed) as run:
        run.go_on(answer := edits.apply(run.manifest, "shop", RULES).text)

    assert printed[0].count("imagePullSecrets") == 2
    assert objects(printed[0]) == objects(preview.text) == objects(answer)


def test_it_runs_in_an_odd_noexec_temporary_folder_and_leaves_no_manifest_there(major, chart, tmp_path, monkeypatch):
    (odd := tmp_path / "a b $HOME ${X} 'c', é").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(odd))
    monkeypatch.setenv("PATH", "")

    with paused(major, chart, printed := []) as run:
        files = [path for path in odd.rglob("*") if path.is_file()]
        assert files and not any(path.stat().st_mode & 0o111 or "registry.test" in path.read_text() for path in files)
        run.go_on(edits.apply(run.manifest, "shop", RULES).text)

    assert printed[0].count("- name: pull") == 2
    assert not list(odd.iterdir())


@pytest.mark.parametrize("sent", [0, 1000], ids=["nothing", "a part"])
def test_helm_fails_without_a_whole_answer(major, chart, sent):
    with paused(major, chart, printed := []) as run:
        run._pipes["edited"].write(run.manifest[:sent].encode())  # as a worker that dies there

    assert not printed and "post" in str(run._helm.exception())


def test_helms_own_failure_is_raised(major, chart):
    (chart / "templates/bad.yaml").write_text('{{ fail "no chart" }}')

    with pytest.raises(HelmFailed, match="no chart"), paused(major, chart, []):
        pytest.fail("Helm has rendered it.")


def test_a_rendering_that_hangs_is_ended(major, chart):
    (chart / "templates/slow.yaml").write_text("{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}")

    with pytest.raises(children.TooSlow), paused(major, chart, [], patience=0):
        pytest.fail("Helm has rendered it.")

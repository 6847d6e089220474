"""Real Helm runs the post-renderer, and gets what a preview computes."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from releases_app.helm import manifests, postrender, postrenderer
from releases_app.helm.postrender import PullSecret, Rules
from tests.support.cluster import helm_binary
from tests.support.files import write_files
from tests.support.server import REPOSITORY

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
        spec:
          selector: {matchLabels: *labels}
          template:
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
    """,
    "templates/list.yaml": """
        apiVersion: v1
        kind: List
        items:
          - {apiVersion: v1, kind: Pod, metadata: {name: one}, spec: {containers: [{image: registry.test/one}]}}
    """,
}


def template(major, chart, arguments=(), environment=None):
    command = [helm_binary(major), "template", "shop", chart, "--namespace=shop", *arguments]
    done = subprocess.run(command, env=os.environ | (environment or {}), capture_output=True, text=True, cwd=chart)
    assert done.returncode == 0, done.stderr
    return done.stdout


def objects(manifest):
    return {item.identity: (item.source, item.body) for item in manifests.parse(manifest, "shop")}


def test_helm_renders_what_the_preview_computed(major, tmp_path):
    write_files(tmp_path, CHART)
    preview = postrender.apply(template(major, tmp_path), "shop", RULES)

    with postrenderer.attached(RULES, "shop", major) as (arguments, environment):
        rendered = template(major, tmp_path, arguments, environment)

    assert rendered.count("imagePullSecrets") == 2
    assert objects(rendered) == objects(preview.text)


def test_it_runs_from_odd_paths_with_a_noexec_temporary_folder_and_without_django(major, tmp_path):
    odd = tmp_path / "a b $HOME ${X} 'c', é"
    write_files(odd / "chart", CHART)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", odd / "venv"], check=True)
    (packages,) = odd.glob("venv/lib/*/site-packages")
    shutil.copytree(f"{sysconfig.get_path('platlib')}/yaml", packages / "yaml")
    for package in ("project/common", "releases_app/helm"):
        shutil.copytree(REPOSITORY / package, packages / package)
    (odd / "tmp").mkdir()
    script = """if True:
        import os, pathlib, subprocess, sys
        from releases_app.helm import postrender, postrenderer
        rules = postrender.Rules([postrender.PullSecret("registry.test", "pull")])
        with postrenderer.attached(rules, "shop", int(sys.argv[1])) as (arguments, environment):
            files = [path for path in pathlib.Path(os.environ["TMPDIR"]).rglob("*") if path.is_file()]
            assert files and not any(path.stat().st_mode & 0o111 for path in files)
            subprocess.run([*sys.argv[2:], *arguments], env=os.environ | environment, check=True)
    """
    command = [odd / "venv/bin/python", "-c", script, str(major), helm_binary(major), "template", odd / "chart"]

    done = subprocess.run(command, env=os.environ | {"TMPDIR": str(odd / "tmp")}, cwd=odd, capture_output=True)

    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.count(b"- name: pull") == 2
    assert not list((odd / "tmp").iterdir())

import base64
from pathlib import Path

import pytest

from project.common.errors import Invalid
from project.ctl import files, helmfiles, local_charts, stack_files
from tests.support.files import write_files

STACK = """\
name: platform
stages:
  - {name: 1, clusters: {country: no, tier: 1.50}, tests: yes, atOnce: 2}
releases:
  - &web
    name: web
    namespace: shop
    chart: ./charts/web
    version: 1.10
    values: [values/web.yaml, {tag: 1.10, name: no}]
    perCluster:
      - {clusters: {region: eu}, values: values/web.yaml}
  - {<<: *web, name: 007, needs: [web]}
"""
FILES = {"values/web.yaml": "greeting: grüß", "charts/web/Chart.yaml": "name: web", "blank.yaml": "# later"}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = write_files(Path("deploy"), FILES)
    return lambda text, **others: stack_files.read(str(write_files(folder, {"s.yaml": text, **others}) / "s.yaml"))


def test_it_holds_what_the_file_names_and_reads_each_file_once(read, monkeypatch):
    opened, real = [], files.read
    monkeypatch.setattr(files, "read", lambda path, *limit: opened.append(str(path)) or real(path, *limit))
    web = {"name": "web", "namespace": "shop", "chart": "./charts/web", "version": "1.10"}
    web["values"] = [{"greeting": "grüß"}, {"tag": 1.1, "name": False}]
    web["perCluster"] = [{"clusters": {"region": "eu"}, "values": [{"greeting": "grüß"}]}]
    assert read(STACK).body == {
        "name": "platform",
        "stages": [{"name": "1", "clusters": {"country": "no", "tier": "1.50"}, "tests": True, "atOnce": 2}],
        "releases": [web, {**web, "name": "007", "needs": ["web"]}],
        "charts": {"./charts/web": base64.b64encode(local_charts.pack(Path("deploy/charts/web"))).decode()},
    }
    assert opened == ["deploy/s.yaml", "deploy/values/web.yaml"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_as_people_save_them(read, encoding):
    def saved(text):
        return f"---\n# nothing\n---\n{text}\n---\n".replace("\n", "\r\n").encode(encoding)

    clean = read(STACK).body
    stack = read(saved(STACK), **{"values/web.yaml": saved(FILES["values/web.yaml"])})
    assert stack.body == clean
    assert stack.placed([{"field": "releases.0.version", "message": "No."}]) == ["deploy/s.yaml, line 12: version: No."]


def test_a_chart_has_the_same_name_in_every_checkout(read, tmp_path):
    body = read(f"releases: [{{chart: {tmp_path}/deploy/charts/web}}, {{chart: public/web}}]").body
    assert (
        [each["chart"] for each in body["releases"]]
        == [*body["charts"], "public/web"]
        == ["./charts/web", "public/web"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", " is empty"),
        ("- name: a", ", line 1: a stack file is a mapping"),
        ("name: a\nreleases: []\nreleases: []", ", line 3: `releases` is given twice, first on line 2"),
        ("releases:\n- values:\n  - a: 1\n    a: 2", ", line 4: `a` is given twice"),
        ("name: a\n---\nname: b", ", line 3: a second document"),
        ("name: a\nprune: true", ", line 2: .* Use --prune"),
        ("name: a\nplan: x", ", line 2: .* Use --plan"),
        ("name: a\ncharts: {}", ", line 2: .* no key `charts`"),
        ("releases: []\nrepositories: []", ", line 2: this is a helmfile"),
        ("name: a\nsops: {mac: x}", ": the file is encrypted with SOPS"),
        ("releases:\n- values:\n  - {}\n  - gone.yaml", ", line 4: deploy/gone.yaml cannot be read"),
        ("releases:\n- values: ['-']", ", line 2: deploy/- cannot be read"),
        ("releases:\n- values: [secret.yaml]", ", line 2: deploy/secret.yaml: /a is encrypted with SOPS"),
        ("releases:\n- values: [{a: 'ENC[AES256_GCM,x]'}]", ", line 2: values: /a is encrypted with SOPS"),
        ("releases:\n- values: [blank.yaml]", ", line 2: There are no values in deploy/blank.yaml"),
        ("releases:\n- values: [3]", ", line 2: each entry of `values`"),
        ("releases:\n- values: |\n    a: 1", ", line 2: this is not the path of a file"),
        ("releases:\n- name: a\n  chart: ./gone", ", line 3: There is no chart at deploy/gone"),
        ("releases: []\nhelmfile: blank.yaml", ", line 2: `helmfile` takes the place of `releases`"),
        ("name: a\nhelmfile: gone.yaml", ", line 2: there is no deploy/gone.yaml"),
        ("helmfile: blank.yaml\nstages:\n- {}", ", line 3: .* needs a `name`"),
        ("stages:\n- environment: prod", ", line 2: only a stack with a `helmfile`"),
        (f"releases: [{{values: [{'big.yaml,' * 40}]}}]", ", line 1: .* over the limit of 32 MiB"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(read, text, message):
    with pytest.raises(Invalid, match=f"^deploy/s.yaml{message}"):
        read(text, **{"secret.yaml": "a: ENC[AES256_GCM,x]", "big.yaml": f"a: {'x' * 1_000_000}"})


def test_a_templated_helmfile_is_told_from_broken_yaml(tmp_path):
    write_files(tmp_path, {"helmfile.yaml.gotmpl": "releases:\n{{ range .Values.all }}\n- name: a\n{{ end }}"})
    with pytest.raises(Invalid, match="--helmfile"):
        stack_files.read(str(tmp_path / "helmfile.yaml.gotmpl"))


@pytest.mark.parametrize(
    ("field", "line"),
    [
        ("releases.1.needs.0", ", line 13: needs: No."),
        ("releases.0", ", line 5: No."),
        ("releases.0.values.0", ", line 10: values: No."),
        ("charts../charts/web", ", line 8: chart: No."),
        ("", ": No."),
    ],
)
def test_the_servers_errors_get_their_lines(read, field, line):
    assert read(STACK).placed([{"field": field, "message": "No."}]) == [f"deploy/s.yaml{line}"]


def test_a_folder_that_was_taken_for_a_repository_gets_a_hint(read):
    (line,) = read("releases: [chart: charts/web]").placed([{"field": "releases.0.chart", "message": "No."}])
    assert line.endswith("No. For the folder, write ./charts/web.")


@pytest.fixture
def environments(monkeypatch):
    """Those that a helmfile was read for. Reading real ones is tested with `helmfiles`."""
    asked = []

    def releases_of(file, environment):
        asked.append(environment)
        return helmfiles.Translated([{"name": environment}], {}, [(str(file), len(asked))], ["A note."])

    monkeypatch.setattr(helmfiles, "releases_of", releases_of)
    monkeypatch.delenv("HELMFILE_ENVIRONMENT", raising=False)
    return asked


def test_a_helmfile_is_read_once_for_each_environment(read, environments):
    stages = "[{name: a}, {name: b, environment: prod}, {name: c, environment: prod}]"
    stack = read(f"name: p\nhelmfile: blank.yaml\nstages: {stages}")
    assert (environments, stack.notes, "helmfile" in stack.body) == (["default", "prod"], ["A note."], False)
    assert stack.body["releases"] == [{"name": "default", "stages": ["a"]}, {"name": "prod", "stages": ["b", "c"]}]
    errors = [{"field": field, "message": "No."} for field in ("releases.1", "stages.1")]
    assert stack.placed(errors) == ["deploy/blank.yaml, line 2: No.", "deploy/s.yaml, line 3: No."]


def test_each_environment_keeps_its_own_chart(read, monkeypatch, tmp_path):
    def releases_of(_, environment):
        chart = write_files(tmp_path / environment, {"Chart.yaml": f"version: {environment[0]}"})
        return helmfiles.Translated([{"chart": "./web"}], {"./web": chart})

    monkeypatch.setattr(helmfiles, "releases_of", releases_of)
    stages = [{"name": name, "environment": name} for name in ("a1", "b1", "a2")]
    body = read(f"{{name: p, helmfile: blank.yaml, stages: {stages} }}").body
    first, second = body["charts"]
    assert [each["chart"] for each in body["releases"]] == [first, second, first]


@pytest.mark.parametrize(
    ("file", "environment", "cluster", "name"),
    [
        ("My_Shop/helmfile.yaml", None, None, "my-shop"),
        ("shop/helmfile.d/a.yaml", "default", "default", "shop-a"),
        ("shop/helmfile.yaml", "prod", "eu", "shop-prod-eu"),
    ],
)
def test_a_lone_helmfile_is_named_after_its_folder(environments, file, environment, cluster, name):
    stack = stack_files.from_helmfile(Path(file), environment, cluster, None)
    assert stack.body["name"] == name and name in stack.notes[0]
    assert environments == [environment or "default"]
    assert stack.body.get("stages") == ([{"name": "eu", "clusters": {"name": "eu"}}] if cluster == "eu" else None)

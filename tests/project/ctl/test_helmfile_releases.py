"""What becomes of helmfile's output. No program runs here."""

from pathlib import Path
from textwrap import dedent

import pytest

from project.common import yaml
from project.common.errors import Invalid
from project.ctl import helmfile_charts, helmfile_fields, helmfile_releases
from project.ctl.helmfile_lines import Outline, early_hooks
from project.ctl.helmfile_runs import Call, State
from tests.support.files import write_files


def declared(*texts, written=None):
    """Each text stands for a file and for what helmfile prints of it."""
    states = [State(Path(text), yaml.load_mapping(text, "h")) for text in map(dedent, texts)]
    for state in states:
        for release in state.fields.get("releases", ()):
            release.setdefault("chart", "./chart")
    return helmfile_releases.declared(states, "prod", lambda state: Outline([("h", written or str(state.path))]))


def one(defaults, own, written=None):
    (release,) = declared(f"helmDefaults: {{{defaults}}}\nreleases:\n- {{name: a, {own}}}", written=written)
    return release


@pytest.mark.parametrize(
    ("defaults", "own", "options"),
    [
        ("", "", {}),
        ("", "wait: false", {"wait": False}),
        ("wait: false", "", {"wait": False}),
        ("wait: false", "wait: true", {}),
        ("wait: true", "wait: false", {"wait": False}),
        ("wait: false, atomic: true", "", {}),
        ("wait: false", "trackMode: kubedog", {}),
        ("args: [--wait]", "wait: false", {}),
        ("timeout: 600", "", {"timeout": 600}),
        ("timeout: 600", "timeout: 0", {}),
        ("syncArgs: [--timeout 5m, --no-hooks]", "timeout: 9", {"timeout": "5m", "noHooks": True}),
        ("args: [--timeout=5m, --set, a=b, --debug]", "", {"timeout": "5m"}),
        ("skipCRDs: true", "", {"crds": "skip"}),
        ("takeOwnership: true, forceConflicts: true", "forceConflicts: false", {"takeOwnership": True}),
        ("force: true, cascade: foreground", "force: false, description: Hi", {"description": "Hi"}),
        ("waitForJobs: true, laterOne: false", "", {}),
    ],
)
def test_options(defaults, own, options):
    assert helmfile_fields.options(one(defaults, own).fields) == {"crds": "create", **options}


@pytest.mark.parametrize(
    ("written", "is_off"),
    [
        ("helmDefaults:\n  timeout: 5\n  # wait: false\nreleases:\n- name: b\n  wait: false", False),
        ("helmDefaults:\r\n  wait: {{ .Values.wait }}\r\n", True),
        (".common: &common\n  wait: false\nhelmDefaults:\n  <<: *common", True),
    ],
)
def test_only_a_wait_that_someone_wrote_turns_the_gate_off(written, is_off):
    assert ("wait" in helmfile_fields.options(one("wait: false", "", written).fields)) == is_off


@pytest.mark.parametrize(
    ("own", "is_noted"),
    [("atomic: true", 1), ("atomic: false", 0), ("createNamespace: false", 1), ("createNamespace: true", 0)],
)
def test_notes(own, is_noted):
    assert len(list(helmfile_fields.notes(one("", own).fields))) == is_noted


@pytest.mark.parametrize("key", [*helmfile_fields.REFUSED, "laterOne"])
def test_a_field_is_refused_by_name_and_line(key):
    text = f"releases:\n- name: a\n- name: b\n  wait: true\n  values:\n  - {key}: 1\n  {key}: orphan"
    with pytest.raises(Invalid, match=f"^h, line 7: `{key}` of b cannot be honoured"):
        declared(text)


def test_all_refusals_come_at_once():
    text = """\
        hooks: [{}]
        helmBinary: ./wrapper.sh
        helmDefaults:
          args: [--kube-context=other]
          force: true
        templates:
          patched:
            jsonPatches: [{}]
        releases:
        - name: a
        - name: b
    """
    with pytest.raises(Invalid) as refusal:
        declared(text.replace("name: b", "{name: b, jsonPatches: [{}]}"), written=dedent(text))
    assert [line.partition(" cannot")[0] for line in str(refusal.value).splitlines()] == [
        "h, line 1: `hooks`",
        "h, line 2: `helmBinary`",
        "h, line 4: `--kube-context` in `args`",
        "h, line 5: `force` in `helmDefaults`",
        "h, line 8: `jsonPatches` of b",
    ]


def test_a_release_that_is_off_needs_nothing_that_we_lack():
    releases = declared("""
        renderedvalues: {a: {enabled: true}, b: {enabled: "true"}}
        releases:
        - {name: a, condition: a.enabled, installed: false, force: true}
        - {name: b, condition: b.enabled, hooks: [{}]}
    """)
    assert [(release.name, release.is_installed) for release in releases] == [("a", False)]


@pytest.mark.parametrize(
    ("files", "needs"),
    [
        (["{name: a}, {name: b, needs: [a, a]}"], {"b": "a"}),
        (["{name: a, namespace: x}, {name: b, needs: [x/a, unselected]}"], {"b": "a"}),
        (["{name: a, kubeContext: k/8}, {name: b, kubeContext: k/8, needs: [k/8//a]}"], {"b": "a"}),
        (["{name: a}, {name: b, needs: [a], condition: b.enabled}, {name: c, needs: [b]}"], {"c": "a"}),
        (["{name: a, installed: false}, {name: b, needs: [a]}, {name: c, needs: [a], installed: false}"], {"c": "a"}),
        (
            ["{name: a}, {name: b, needs: [a]}, {name: c}", "", "{name: d}, {name: e, needs: [d]}", "{name: f}"],
            {"b": "a", "d": "bc", "e": "d", "f": "e"},
        ),
        (["{name: a}", "{name: b, kubeContext: k}, {name: c, installed: false}", "{name: d}"], {"d": "a"}),
    ],
)
def test_order(files, needs):
    found = helmfile_releases.needs(declared(*(f"releases: [{file}]" for file in files)))
    assert {each.name: "".join(other.name for other in others) for each, others in found.items() if others} == needs


def test_a_need_in_another_cluster_is_refused():
    with pytest.raises(Invalid, match="line 3: b: `needs` names k//a"):
        helmfile_releases.needs(declared("releases:\n- {name: a, kubeContext: k}\n- {name: b, needs: [k//a]}"))


def test_a_context_comes_from_the_release_or_the_environment():
    releases = declared("environments: {prod: {kubeContext: e}}\nreleases: [{name: a}, {name: b, kubeContext: r}]")
    assert [release.context for release in releases] == ["e", "r"]


def test_contexts_become_labels_that_differ():
    assert helmfile_releases.as_label("arn:aws:eks:eu-1:12:cluster/prod") == "arn-aws-eks-eu-1-12-cluster-prod"
    assert [len(label) for label in {helmfile_releases.as_label("a" * 70 + end) for end in "bc"}] == [63, 63]


REPOSITORIES = [
    {"name": "web", "url": "https://me:hunter2@charts.example/stable/?sig=hunter2", "password": "hunter2"},
    {"name": "oci", "url": "registry.example:5000/team", "oci": True},
    {"name": "bucket", "url": "s3://charts"},
    {"name": "signed", "url": "https://charts.example", "verify": True},
]


@pytest.mark.parametrize(
    ("fields", "source"),
    [
        ({"chart": "web/a", "version": "~1"}, ("https://charts.example/stable", "a", "~1")),
        ({"chart": "web/a", "devel": True}, ("https://charts.example/stable", "a", ">=0.0.0-0")),
        ({"chart": "oci/more/a"}, ("oci://registry.example:5000/team", "more/a", None)),
        (
            {"chart": "oci/a", "version": "1.0.0@sha256:f"},
            (None, "oci://registry.example:5000/team/a@sha256:f", "1.0.0"),
        ),
        ({"chart": "oci://me:hunter2@registry.example/a:1.0.0"}, (None, "oci://registry.example/a:1.0.0", None)),
        ({"chart": "other/a"}, (None, "other/a", None)),
    ],
)
def test_a_chart_is_named_without_credentials(fields, source):
    expected = zip(("repository", "chart", "version"), source, strict=True)
    assert helmfile_charts.remote(fields, REPOSITORIES) == {key: value for key, value in expected if value}


@pytest.mark.parametrize(("chart", "cause"), [("bucket/a", "`url`"), ("signed/a", "`verify`"), ("./a", "neither")])
def test_a_chart_that_the_server_cannot_fetch_is_refused(chart, cause):
    with pytest.raises(Invalid, match=cause):
        helmfile_charts.remote({"chart": chart}, REPOSITORIES)


def test_a_number_that_a_chart_could_print_differently_is_refused():
    helmfile_releases.assign(
        values := {}, Call(Path(), ["a", "b", "--set-string=a=1000000", "--set", "a=9,b=999999"]), str
    )
    assert values == {"a": "1000000", "b": 999999}
    with pytest.raises(Invalid, match=r"`set` of image\.tag: .*`setString`"):
        helmfile_releases.assign({}, Call(Path(), ["a", "b", "--set", "image.tag=1234567"]), str)


def test_releases_are_found_in_a_template():
    text = """\
        releases:
        {{ if .Values.a }}
          - chart: ./a
            set:
              - name: b
            name: "a"  # first
        {{ end }}
          - {name: b, namespace: x}
          - {name: b, namespace: y}
          - name: {{ .Values.name }}-c
    """
    outline = Outline([("h", dedent(text)), ("base", "releases:\n- name: d")])
    places = [str(outline.release(name, "y").place) for name in ("a", "b", "my-c", "d")]
    assert places == ["h, line 3", "h, line 9", "h, line 10", "base, line 2"]


@pytest.mark.parametrize(
    ("events", "lines"),
    [('["presync", "prepare"]', [2]), ("\r\n  - cleanup", [2]), ("[presync] # prepare\n  command: prepare", [])],
)
def test_hooks_that_run_on_reading_are_found_beforehand(tmp_path, events, lines):
    files = {
        "helmfile.yaml": "helmfiles:\n- path: '{{ .Values.team }}/apps'\n- helmfile.yaml",
        "shop/apps/a.yaml": "bases: [../base.yaml]",
        "shop/base.yaml": f"hooks:\n- events: {events}",
    }
    assert [place.line for place in early_hooks(write_files(tmp_path, files) / "helmfile.yaml")] == lines

import pytest

from modules_app.folders import chart, discovery, files
from modules_app.values.names import values_key
from tests.support.files import write_files


def found(*roots):
    return {module.name: module for module in discovery.discover(roots, 1).modules}


@pytest.mark.parametrize(
    ("name", "key"),
    [("cert-manager-crd", "certManagerCrd"), ("l2-load-balancer", "l2LoadBalancer"), ("module-1", "module1")],
)
def test_the_values_key_is_the_name_in_camel_case(name, key):
    assert values_key(name) == key


def test_folders_and_links_to_them_are_modules_and_the_first_of_a_name_stays(tmp_path):
    write_files(tmp_path, {f"{path}/values.yaml": "" for path in ("a/20-x", "a/3-y", "a/.git", "b/1-x", "b/z", "real")})
    (tmp_path / "a/003-linked").symlink_to(tmp_path / "real")
    (tmp_path / "a/004-dangling").symlink_to(tmp_path / "nothing")
    tree = discovery.discover([tmp_path / "a", tmp_path / "b"], 5)
    assert [(module.order, module.name) for module in tree.modules] == [(3, "linked"), (3, "y"), (5, "z"), (20, "x")]
    assert "b/1-x is ignored" in tree.warnings[0]


def test_only_executables_outside_libraries_are_hooks(tmp_path):
    names = ("a.sh", "deep/b", ".hidden", "c.YAML", "d.md", "lib/e.sh", "deep/lib/f.sh", "venv/g", ".git/h")
    write_files(tmp_path, {**dict.fromkeys(names, "#!/bin/sh"), "plain.sh": "echo"})
    (tmp_path / "deep/circle").symlink_to(tmp_path)
    assert [str(path.relative_to(tmp_path)) for path in files.hooks_in(tmp_path)] == ["a.sh", "deep/b"]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfm:\r\n  size: 2\r\nmEnabled: True\r\n",
        "m: {size: 2}\nmEnabled: yes".encode("utf-16"),
        b'---\n---\nm: {size: 2}\n---\nmEnabled: "true"\n...\n',
    ],
)
def test_values_mean_the_same_however_they_were_saved(tmp_path, saved):
    module = found(write_files(tmp_path, {"m/values.yaml": saved}))["m"]
    assert (module.files[-1]["values"], module.flag, module.problem) == ({"size": 2}, True, "")


def test_requirements_must_exist_and_not_go_in_a_circle(tmp_path):
    requires = {"a": "[b]", "b": "[a]", "c": "[nobody]", "d": "a", "e": "[a]"}
    modules = found(write_files(tmp_path, {f"{name}/module.yaml": f"requires: {it}" for name, it in requires.items()}))
    assert "a → b → a" in modules["a"].problem
    assert "nobody, which is not a module" in modules["c"].problem
    assert "must be a list" in modules["d"].problem
    assert modules["e"].problem == ""


def test_a_chart_leaves_out_what_is_ignored_and_its_data_files_count_only_if_it_reads_them(tmp_path):
    ignored = ("images/a/big", "deep/x.tmp", "top", "docs/a.md")
    kept = ("Chart.yaml", "templates/a.yaml", "deep/top", "deep/images", "docs/more/a.md", "board.json")
    rules = b"\xef\xbb\xbf# large\r\nimages/\r\n*.tmp\r\n/top\r\ndocs/*.md\r\n"
    write_files(tmp_path, {**dict.fromkeys((*ignored, *kept, "hooks/h"), ""), ".helmignore": rules})
    assert set(chart.read(tmp_path, "m").files) == {*kept, ".helmignore"}

    def notices(files):
        before = chart.fingerprint(tmp_path)
        return chart.fingerprint(write_files(tmp_path, files)) != before

    assert not notices({"board.json": "1"})
    assert notices({"templates/a.yaml": '{{ .Files.Get "board.json" }}'})
    assert notices({"board.json": "2"})
    assert not notices({"board.json": "2", "deep/x.tmp": "3"})


def test_the_fingerprint_follows_links_and_permissions(tmp_path):
    module = write_files(tmp_path / "m", {"templates/a.yaml": "", "hooks/plain.sh": "echo"})
    (module / "templates/linked.yaml").symlink_to(tmp_path / "target")
    seen = [chart.fingerprint(module)]
    for change in (
        lambda: (module / "hooks/plain.sh").chmod(0o755),
        lambda: write_files(tmp_path, {"target": "1"}),
        lambda: write_files(tmp_path, {"target": "2"}),
        lambda: write_files(module, {"openapi/deep/part.yaml": ""}),
        lambda: write_files(module, {"values.yaml": ""}),
        lambda: (module / "templates/a.yaml").unlink(),
    ):
        change()
        assert chart.fingerprint(module) not in seen
        seen.append(chart.fingerprint(module))


def test_hooks_that_never_run_are_warnings_of_their_module_even_if_it_is_broken(tmp_path):
    sources = {f"1-a/hooks/{name}": "package hooks" for name in ("find.go", "find_test.go", "ported.go")}
    ported = {"1-a/hooks/ported.py": "from modules_app import sdk", "1-a/hooks/idle.sh": "echo configVersion"}
    write_files(tmp_path, {**sources, **ported, "1-a/values.yaml": "[", "2-b/hooks/fine": "#!/bin/sh"})
    tree = discovery.discover([tmp_path], 1)
    named = [[warning.split()[0] for warning in module.warnings] for module in tree.modules]
    assert (named, tree.notes) == ([["1-a/hooks/find.go", "1-a/hooks/idle.sh"], []], [])


@pytest.mark.parametrize(
    ("root", "words"),
    [
        ("empty", "Each module is a folder in it"),
        ("repo", "Name {}/repo/modules."),
        ("repo/modules/web", "it is a module itself. Name {}/repo/modules."),
        ("repo/modules", None),
        ("absent", None),
    ],
)
def test_a_root_without_modules_gets_a_note(tmp_path, root, words):
    names = ("empty/values.yaml", "repo/modules/web/templates/a.yaml", "repo/global-hooks/openapi/values.yaml")
    write_files(tmp_path, dict.fromkeys(names, ""))
    notes = discovery.discover([tmp_path / root], 1).notes
    assert [words.format(tmp_path) in note for note in notes] == ([True] if words else [])

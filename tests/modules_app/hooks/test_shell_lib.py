import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import jsonpatch
import pytest

from tests.support.server import REPOSITORY

pytestmark = pytest.mark.skipif(not shutil.which("jq"), reason="The shell library needs jq on PATH.")

LIBRARY = REPOSITORY / "modules_app/hooks/shell_lib.sh"
DATA = {
    "on": True,
    "off": False,
    "text": "true",
    "nothing": None,
    "my-list": ["a b", 2],
    "0": "zero",
    "a.b/c": {"d": 1},
}
WATCH = "__on_kubernetes::b"


@pytest.fixture
def bash(tmp_path):
    def run(script, *arguments, context=({"binding": "b", **DATA},), values=None, config=None):
        inputs = {"BINDING_CONTEXT_PATH": context, "VALUES_PATH": values or DATA, "CONFIG_VALUES_PATH": config or {}}
        outputs = ("VALUES_JSON_PATCH_PATH", "CONFIG_VALUES_JSON_PATCH_PATH")
        for name in (*inputs, *outputs):
            (tmp_path / name).write_text(json.dumps(inputs[name]) if name in inputs else "")
        (tmp_path / "hook").write_text(f'source "$SHELL_LIB"\n{script}\n')
        environment = {name: str(tmp_path / name) for name in (*inputs, *outputs, "SHELL_LIB_FRAMEWORKS_DIR")}
        environment |= {"PATH": os.environ["PATH"], "SHELL_LIB": str(LIBRARY)}
        done = subprocess.run(
            ["bash", "hook", *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60
        )
        patch, config_patch = ([*map(json.loads, (tmp_path / name).read_text().splitlines())] for name in outputs)
        return SimpleNamespace(
            code=done.returncode,
            lines=done.stdout.splitlines(),
            errors=done.stderr.splitlines(),
            patch=patch,
            config_patch=config_patch,
            values=json.loads((tmp_path / "VALUES_PATH").read_text()),
        )

    return run


@pytest.mark.parametrize(
    ("item", "handlers"),
    [
        ({"binding": "onStartup"}, ["__on_startup"]),
        ({"binding": "beforeHelm"}, []),
        ({"resourceEvent": "add"}, []),
        ({"type": "Synchronization"}, [f"{WATCH}::synchronization", WATCH]),
        ({"type": "Event", "watchEvent": "Added"}, [f"{WATCH}::added", f"{WATCH}::added_or_modified", WATCH]),
        ({"type": "Event", "watchEvent": "Modified"}, [f"{WATCH}::modified", f"{WATCH}::added_or_modified", WATCH]),
        ({"type": "Event", "watchEvent": "Deleted"}, [f"{WATCH}::deleted", WATCH]),
        ({"type": "Group", "groupName": "g"}, ["__on_group::g"]),
        ({"type": "Schedule"}, ["__on_schedule::b"]),
        ({"type": "Validating", "binding": "a.example.com"}, ["__on_validating::a.example.com"]),
        ({"type": "Mutating"}, ["__on_mutating::b"]),
        (
            {"type": "Conversion", "fromVersion": "x.io/v1", "toVersion": "v2"},
            ["__on_conversion::b::x.io.v1::v2", "__on_conversion::b"],
        ),
    ],
)
def test_handlers_are_tried_in_order_and_none_is_an_error(bash, item, handlers):
    handlers = [*handlers, "__main__"]
    script = "".join(f"function {name}() {{ echo {name}; }}\n" for name in handlers)
    script += "".join(f"hook::run; unset -f {name}\n" for name in handlers) + "hook::run"
    done = bash(script, context=[{"binding": "b", **item}])
    assert (done.lines, done.code) == (handlers, 1)
    assert done.errors == [f"Error: the hook defines none of these functions: {' '.join(handlers)}"]


def test_config_is_printed_and_nothing_else_runs(bash):
    done = bash('__config__() { echo config; }; __main__() { echo main; }; hook::run "$@"; echo after', "--config")
    assert (done.lines, done.code) == (["config"], 0)


def test_each_item_gets_a_subshell_and_its_own_context(bash):
    script = """
    __main__() {
      echo "${seen:-fresh} $(printenv BINDING_CONTEXT_CURRENT_INDEX) $BINDING_CONTEXT_CURRENT_BINDING" \\
        "$(context::jq -r --arg x ! '.n + $x') $(context::get n) $(context::global::jq length)"
      seen=yes; exit 0
    }
    hook::run"""
    context = [{"binding": "every * minute", "type": "Schedule", "n": "one"}, {"binding": "b", "n": "two"}]
    assert bash(script, context=context).lines == ["fresh 0 every * minute one! one 2", "fresh 1 b two! two 2"]
    assert (bash(script, context=[]).lines, bash(script, context=[]).code) == ([], 0)


def test_a_failure_ends_the_hook_with_one_traceback(bash):
    script = "inner() { sh -c 'exit 7'; echo unreachable; }\n__main__() { echo started; inner; }\nhook::run"
    done = bash(script, context=[{"binding": "a"}, {"binding": "b"}])
    assert (done.code, done.lines) == (7, ["started"])
    assert done.errors == [
        "Traceback: hook:2 in inner, from hook:3 in __main__, from hook:4 in main",
        "Error: `sh -c 'exit 7'` exited with code 7",
    ]


@pytest.mark.parametrize(
    ("body", "named"), [("return 1", "__main__"), ("values::get --required absent", "values::get")]
)
def test_a_traceback_names_the_function_that_failed(bash, body, named):
    assert bash(f"__main__() {{ {body}; }}; hook::run").errors[-1] == f"Error: `{named}` exited with code 1"


@pytest.mark.parametrize("mistake", ["echo $unset", "false | true", "x=$(false; true)", "echo /no/such/*"])
def test_strict_mode_is_on(bash, mistake):
    done = bash(f"{mistake}\necho unreachable")
    assert done.code and not done.lines


@pytest.mark.parametrize("store", ["context", "values"])
def test_paths_reach_keys_items_and_quoted_parts(bash, store):
    paths = {"my-list.0": "a b", "my-list[1]": "2", "0": "zero", '"a.b/c".d': "1", "off": "false"}
    paths |= dict.fromkeys(["absent.deeper", "text.deeper", "my-list.9", "my-list.x"], "null")
    done = bash(f'for path; do {store}::get "$path"; done; {store}::get --required nothing', *paths)
    assert (done.lines, done.errors) == ([*paths.values(), "null"], [])
    assert bash(f"{store}::get --required absent || echo $?").lines == ["1"]


@pytest.mark.parametrize(
    ("function", "true_for"),
    [
        ("context::has", ["on", "off", "text", "nothing", "my-list.1"]),
        ("context::is_true", ["on"]),
        ("context::is_false", ["off"]),
        ("context::is_null", ["nothing", "my-list.2", "absent.deeper"]),
        ("values::has", ["on", "off", "text", "nothing", "my-list.1"]),
        ("values::is_true", ["on"]),
        ("values::is_false", ["off"]),
    ],
)
def test_questions_answer_by_exit_status(bash, function, true_for):
    paths = ["on", "off", "text", "nothing", "my-list.1", "my-list.2", "absent.deeper"]
    done = bash(f'for path; do if {function} "$path"; then echo "$path"; fi; done', *paths)
    assert (done.lines, done.errors) == (true_for, [])


def test_an_unreadable_file_is_not_an_answer(bash):
    done = bash('echo "{" > broken; VALUES_PATH=broken; if values::has on; then echo yes; else echo no; fi')
    assert done.code and not done.lines


def test_lists_and_fallbacks(bash):
    script = """
    for item in "a b" 2 a; do values::array_has my-list "$item" && echo yes || echo no; done
    values::array_has absent a || echo no
    values::get_first_defined absent off on
    values::get_first_defined absent || echo none"""
    assert bash(script).lines == ["yes", "yes", "no", "no", "false", "none"]


def test_edits_are_read_back_and_their_patch_gives_the_same_values(bash):
    script = """
    values::set m.new.deep '{"a": [1]}'
    values::set 'm."x/y~.z"' 3
    values::set m.list.0 first
    values::set m.empty.key true
    values::unset m.list.1
    values::unset m.old
    values::unset m.never.there
    values::get m.new.deep.a.0"""
    before = {"m": {"list": [1, 2, 3], "old": None, "empty": None}}
    done = bash(script, values=before)
    after = {"m": {"list": ["first", 3], "new": {"deep": {"a": [1]}}, "x/y~.z": 3, "empty": {"key": True}}}
    assert (done.lines, done.errors, len(done.patch)) == (["1"], [], 6)
    assert done.values == jsonpatch.apply_patch(before, done.patch) == after


def test_a_value_is_json_or_else_a_string(bash):
    strings = ["", "007", "nan", "1.2.3", "1 2", 'say "hi"\n\\n', "--config", "é"]
    documents = {"null": None, "false": False, "-1.5": -1.5, '"1.10"': "1.10"}
    script = 'for value; do values::set v "$value"; done; values::set v "$(printf x%0200000d 0)"'
    done = bash(script, *strings, *documents)
    assert [operation["value"] for operation in done.patch] == [*strings, *documents.values(), "x" + "0" * 200_000]


@pytest.mark.parametrize("path", ["text.key", "my-list.5", "my-list.key"])
def test_an_impossible_edit_fails_and_changes_nothing(bash, path):
    done = bash(f"values::set {path} 1")
    assert (done.code, done.patch, done.values) == (1, [], DATA)
    assert done.errors[0].startswith(f"Error: cannot set {path}")


def test_the_config_flag_picks_the_other_files(bash):
    script = """
    values::set --config m.size 2
    values::get --config --required m.size; values::get --required --config m.size
    values::jq --config -c .; values::jq .on
    values::has --config on || echo absent"""
    done = bash(script, config={"m": None})
    assert done.lines == ["2", "2", '{"m":{"size":2}}', "true", "absent"]
    assert (done.patch, done.config_patch) == ([], [{"op": "add", "path": "/m", "value": {"size": 2}}])


def test_frameworks_are_loaded_once_and_may_replace_functions(bash, tmp_path):
    (folder := tmp_path / "SHELL_LIB_FRAMEWORKS_DIR").mkdir()
    (folder / "own.sh").write_text('source "$SHELL_LIB"; echo loaded; values::get() { echo replaced; }')
    assert bash('source "$SHELL_LIB"; values::get on').lines == ["loaded", "replaced"]


def test_the_example_in_the_manual_works(bash):
    (example,) = re.findall(
        r"```bash\n(.*?)```", (REPOSITORY / "docs/reference/shell-library.md").read_text(), re.DOTALL
    )
    added = {"binding": "nodes", "type": "Event", "watchEvent": "Added", "object": {"metadata": {"name": "n1"}}}
    done = bash(example, context=[added, added | {"watchEvent": "Deleted"}], values={"gateway": {}})
    assert (done.values, done.lines) == ({"gateway": {"internal": {"newestNode": "n1"}}}, ["Nothing to do for nodes"])
    assert json.loads(bash(example, "--config").lines[0])["configVersion"] == "v1"

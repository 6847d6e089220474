"""What module-sdk executables are asked, and what is made of their answers."""

import json
import shutil
from pathlib import Path

import pytest

from modules_app.hooks import declarations, object_patches
from modules_app.hooks.config import Place
from modules_app.hooks.module_sdk import config
from modules_app.hooks.process import Script
from modules_app.values import edited_hooks
from modules_app.values.layers import Layers
from modules_app.values.schemas import Schemas
from project.common.errors import Problem
from project.processes import children
from tests.modules_app.stand_in import executable
from tests.modules_app.validation.test_validate import assert_found, validate  # noqa: F401
from tests.support.files import write_files

STARTS = {"name": "starts", "onStartup": 1}
NOTES_ITS_CALLS = '#!/bin/sh\necho "$@" >> "$0.calls"\n'


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.delenv("LOG_LEVEL", raising=False)

    def made(content, name="all"):
        path = write_files(tmp_path, {name: content}) / name
        path.chmod(0o755)
        return Script(path, name, children.Unconditional(), 30, module="web")

    return made


def parsed(*hooks, place=Place.MODULE, **more):
    return config.parse(json.dumps({"version": "v1", "hooks": hooks, **more}).encode(), "all", place)


@pytest.mark.parametrize(
    ("content", "names"),
    {
        "versioned": (executable(STARTS, {"name": "a/b"}, STARTS), ["all:starts", "all:a/b", "all:starts:2"]),
        "a list": (executable(STARTS, is_old=True), ["all:starts"]),
        "no ordinary hook": (executable(probe="None", check=True), ["all:readiness", "all:settings-check"]),
        "logs first": (executable(STARTS, at_start="log('info', 'hello')"), ["all:starts"]),
    }.values(),
    ids=["versioned", "a list", "no ordinary hook", "logs first"],
)
def test_an_executable_loads_as_several_hooks(script, content, names):
    assert [each.name for each in declarations.of(script(content), Place.MODULE)] == names


def test_a_script_may_wrap_an_executable(script):
    inner = script(executable(STARTS), "lib/inner")

    (declared,) = declarations.of(script(f'#!/bin/sh\nexec {inner.path} "$@"\n'), Place.MODULE)

    assert (declared.name, declared.arguments) == ("all:starts", ("hook", "run", "0"))


@pytest.mark.parametrize(
    ("name", "place", "rest", "says"),
    [
        ("sound", Place.MODULE, "echo 'onStartup: 1'", "sound"),
        ("invalid", Place.MODULE, "echo 'onStartup: soon'", "`onStartup`: must be"),
        ("failing", Place.MODULE, 'if [ "$1" = --config ]; then echo no jq >&2; exit 1; fi', "code 1: no jq"),
        ("library", Place.GLOBAL, 'hook::run "$@"', "hook::run: not found"),
        ("failing.sh", Place.MODULE, "exit 3", "exited with code 3"),
        ("plain", Place.SHELL, "exit 3", "exited with code 3"),
    ],
)
def test_an_ordinary_hook_is_asked_for_its_config_and_nothing_else(script, name, place, rest, says):
    hook = script(NOTES_ITS_CALLS + rest, name)
    try:
        outcome = declarations.of(hook, place)[0].name
    except Problem as problem:
        outcome = str(problem)

    assert says in outcome
    assert Path(f"{hook.path}.calls").read_text() == "--config\n"


@pytest.mark.parametrize(("built_with", "is_told"), [("github.com/deckhouse/module-sdk", True), ("other", False)])
def test_a_build_whose_name_has_an_extension_is_told_so(script, built_with, is_told):
    with pytest.raises(Problem, match="--config exited with code 1") as failure:
        declarations.of(script(executable(modules=built_with), "all-v1.2"), Place.MODULE)

    assert ("without an extension. This one ends in .2." in str(failure.value)) == is_told


GO_PANIC = "sys.exit('panic: no kind given\\n\\ngoroutine 1 [running]:\\nmain.init()\\n\\t/a.go:1\\nmain.main()')"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (executable(at_start=GO_PANIC), "all --config exited with code 1: panic: no kind given"),
        (executable(at_start="'list' in sys.argv and fail('no licence')"), "hook list exited with code 1: execute: "),
        (executable(at_start="'config' in sys.argv and panic('nil map')"), "all hook config failed: panic: nil map"),
        (executable(at_start="'config' in sys.argv and print('oops')"), "`hook config` is not JSON at line 1"),
        (executable(), "`hook config` names no hook"),
        (executable({"name": "x", "schedule": [{"crontab": "never"}]}), "hook x: `schedule[0].crontab`"),
        (Path(shutil.which("false")).read_bytes(), "all --config exited with code 1."),
        (b"\xcf\xfa\xed\xfe\0\0\r\n", "built for another system"),
    ],
    ids=["crash", "list", "recovered panic", "no JSON", "empty", "bad binding", "silent", "macOS"],
)
def test_a_broken_executable_fails_with_its_own_words(script, content, message):
    with pytest.raises(Problem) as raised:
        declarations.of(script(content), Place.MODULE)

    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"version": "v2"}, "`version` must be v1, not v2"),
        ({"hooks": {"a": 1}}, "`hooks` must be a list"),
        ({"readiness": 1}, "readiness must be an object"),
        ({"hooks": [{"metadata": {"name": "a\nb"}}]}, "`metadata.name`"),
        ({"hooks": [{"kubernetes": [{"kind": "Pod", "executeHookOnEvent": []}]}]}, "must be true or false"),
        ({"hooks": [{"settings": {"executionMinInterval": "5s"}}]}, "nanoseconds"),
    ],
)
def test_a_bad_answer_is_refused_by_its_field(answer, message):
    with pytest.raises(Problem, match=message):
        config.parse(json.dumps({"version": "v1", **answer}).encode(), "all", Place.MODULE)


def test_bindings_mean_what_addon_operator_makes_of_them():
    namespace = {"nameSelector": {"matchNames": None}, "labelSelector": {"matchLabels": {"a": "b"}}}
    (hook,) = parsed(
        {
            "beforeDeleteHelm": 0,
            "logLevel": "debug",
            "allowFailure": True,
            "settings": {"executionMinInterval": 1_500_000_000},
            "schedule": [{"crontab": "*/120 * * * * *", "queue": "slow"}],
            "kubernetes": [
                {"name": "quiet", "kind": "Pod", "executeHookOnEvent": False, "namespace": namespace},
                {"name": "loud", "kind": "Pod", "executeHookOnEvent": True, "keepFullObjectsInMemory": True},
            ],
        }
    )

    (schedule,), (quiet, loud) = hook.config["schedule"], hook.config["kubernetes"]
    assert hook.config["beforeDeleteHelm"] == 0
    assert hook.config["settings"] == {"executionMinInterval": pytest.approx(1.5), "executionBurst": 0}
    assert (schedule["queue"], schedule["allowFailure"]) == ("slow", False)
    assert {each["group"] for each in (schedule, quiet, loud)} == {"main"}
    assert (quiet["executeHookOnEvent"], quiet["keepFullObjectsInMemory"]) == ([], False)
    assert (loud["executeHookOnEvent"], loud["keepFullObjectsInMemory"]) == (["Added", "Modified", "Deleted"], True)
    assert quiet["namespace"]["labelSelector"]["matchLabels"] == {"a": "b"}


def test_a_global_executables_helm_bindings_are_before_and_after_all():
    (hook,) = parsed({"beforeHelm": 1, "afterHelm": 2, "afterDeleteHelm": 3}, place=Place.GLOBAL)

    assert hook.config == {"configVersion": "v1", "beforeAll": 1, "afterAll": 2}


def test_the_sdks_spelling_of_ignore_missing_object_counts():
    written = {"operation": "MergePatch", "kind": "Pod", "name": "a", "mergePatch": {}, "ignoreMissingObjects": True}

    assert object_patches.parse(json.dumps(written).encode(), "")[0]["ignoreMissingObject"]


@pytest.mark.parametrize(("source", "kept"), [(b"\x7fELF\0nilweb.passwordtimeout", 1), (b"\x7fELF\0timeout", 0)])
def test_a_generated_value_outlives_a_new_build_that_still_names_it(source, kept):
    patch = {"path": ["web", "password"], "set": "x", "by": {"hook": "h", "run": 1, "binding": "beforeHelm"}}
    marked = edited_hooks.marked(Layers("web", [], Schemas(), {}, [patch]), "h", ["beforeHelm"], source)

    assert len(edited_hooks.after_run(marked, "h", "beforeHelm", source, []).patches) == kept


def test_validate_loads_executables_and_runs_their_settings_checks(validate):  # noqa: F811
    source = {"go.mod": "require github.com/deckhouse/module-sdk v0.12.0", "sub/main.go": "package main"}
    findings = validate(
        {
            **{f"{module}/hooks/{name}": text for module in ("1-sound", "2-unbuilt") for name, text in source.items()},
            "1-sound/hooks/all": executable(STARTS, probe="None", check=True),
            "1-sound/values.yaml": "sound: {replicas: 1}",
            "3-twice/hooks/a": executable(probe="None"),
            "3-twice/hooks/b": executable(probe="None"),
            "4-unset/hooks/all": executable(check=True),
        }
    )

    assert_found(
        findings,
        ("warning", "2-unbuilt/hooks/go.mod", "Build them"),
        ("error", "3-twice/hooks/b", "only one readiness hook"),
        ("warning", "4-unset/hooks/all", "rejects the settings: replicas cannot be 0"),
    )

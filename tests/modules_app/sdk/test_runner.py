"""Python hooks as files: found, forked and spoken to through the file protocol."""

import base64
import json
import re
import runpy
import textwrap
from types import SimpleNamespace

import pytest

from modules_app.sdk.detection import is_sdk_hook
from project.processes import children, warm
from tests.support.server import REPOSITORY

IMPORT = "from modules_app.sdk import *\n"
OUTPUTS = (
    *("VALUES_JSON_PATCH", "CONFIG_VALUES_JSON_PATCH", "KUBERNETES_PATCH", "METRICS", "BINDING_ACTIONS"),
    *("ADMISSION_RESPONSE", "CONVERSION_RESPONSE"),
)
EXAMPLES = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/reference/python-hooks.md").read_text(), re.DOTALL)


def hook_that(body):
    declaration = "@hook(before_helm=1, schedule=[Schedule('tick', '@daily')])\ndef run(ctx):\n"
    return IMPORT + declaration + textwrap.indent(textwrap.dedent(body).strip(), "    ")


@pytest.fixture(scope="module", autouse=True)
def no_server_left():
    yield
    warm.stop()


@pytest.fixture
def run(tmp_path):
    (tmp_path / "hooks").mkdir()

    def run(source, *arguments, context=({"binding": "beforeHelm"},), values=None):
        (path := tmp_path / "hooks/hook.py").write_text(source)
        inputs = {"BINDING_CONTEXT": context} | ({"VALUES": values, "CONFIG_VALUES": values} if values else {})
        for name in (*inputs, *OUTPUTS):
            (tmp_path / name).write_text(json.dumps(inputs[name]) if name in inputs else "")
        done = warm.run(
            path,
            arguments,
            preload="modules_app.sdk.runner",
            name="The hook",
            permit=children.Unconditional(),
            timeout=60,
            env={f"{name}_PATH": str(tmp_path / name) for name in (*inputs, *OUTPUTS)},
        )
        written = {name: [*map(json.loads, (tmp_path / name).read_text().splitlines())] for name in OUTPUTS}
        return SimpleNamespace(
            code=done.exit_code,
            printed=done.stdout.decode(),
            errors=done.stderr.decode().splitlines(),
            written={name: documents for name, documents in written.items() if documents},
        )

    return run


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.py", IMPORT, True),
        ("a.py", "\ufeffimport modules_app.sdk as sdk\r\n", True),
        ("a.py", "import os\nfrom modules_app import sdk\ndef broken(", True),
        ("a.py", f"# {IMPORT}from deckhouse import hook", False),
        ("a.py", "import modules_app.sdk_like", False),
        *((name, IMPORT, False) for name in ("a.sh", "test_a.py", "a_test.py", "conftest.py", "_a.py")),
    ],
)
def test_detection(tmp_path, name, source, expected):
    assert not is_sdk_hook(tmp_path / name)
    (tmp_path / name).write_text(source)
    assert is_sdk_hook(tmp_path / name) is expected


def test_stray_output_does_not_corrupt_the_config(run):
    noise = "import atexit, os\nprint('a')\nos.system('echo b')\natexit.register(print, 'c')\n"
    done = run(noise + IMPORT + "run = hook(on_startup=1)(lambda ctx: 1 / 0)", "--config")
    assert (json.loads(done.printed), done.errors) == ({"configVersion": "v1", "onStartup": 1}, ["a", "b", "c"])


def test_the_sdk_is_loaded_before_the_hook_and_django_is_not(run):
    done = run(
        "import sys\nprint(*(name in sys.modules for name in ('modules_app.sdk', 'django')))\n" + hook_that("pass")
    )
    assert (done.printed, done.code) == ("True False\n", 0)


def test_inputs_are_read_and_every_output_is_written(run):
    body = """
    first, second = ctx.events
    ctx.values.set("m.seen", [first.objects[0].object, second.watch_event, second.filter_result, ctx.config["m.n"]])
    ctx.config.set("m.n", ctx.snapshots["pods"][0].filter_result)
    ctx.objects.delete("Pod", "a")
    ctx.metrics.expire("g")
    ctx.bindings.disable("tick")
    raise SystemExit(0)"""
    context = [
        {"binding": "pods", "type": "Synchronization", "objects": [{"object": {"a": 1}}], "snapshots": {"pods": []}},
        {"binding": "pods", "type": "Event", "watchEvent": "Added", "filterResult": "é"}
        | {"snapshots": {"pods": [{"filterResult": 2}]}},
    ]
    assert run(hook_that(body), context=context, values={"m": {"n": 1}}).written == {
        "VALUES_JSON_PATCH": [{"op": "add", "path": "/m/seen", "value": [{"a": 1}, "Added", "é", 1]}],
        "CONFIG_VALUES_JSON_PATCH": [{"op": "add", "path": "/m/n", "value": 2}],
        "KUBERNETES_PATCH": [{"operation": "Delete", "kind": "Pod", "name": "a"}],
        "METRICS": [{"action": "expire", "group": "g"}],
        "BINDING_ACTIONS": [{"name": "tick", "action": "Disable"}],
    }


def test_a_failure_shows_the_hooks_frames_and_keeps_its_status_patch(run, tmp_path):
    done = run(hook_that("ctx.objects.patch_status('Pod', 'a', {'ok': False})\nctx.values.set('m.x', 1)"))
    assert done.code == 1
    assert done.errors == [
        "Traceback (most recent call last):",
        f'  File "{tmp_path}/hooks/hook.py", line 5, in run',
        "    ctx.values.set('m.x', 1)",
        "RuntimeError: Only module hooks and global hooks have values.",
    ]
    patch = {"operation": "MergePatch", "kind": "Pod", "name": "a", "mergePatch": {"status": {"ok": False}}}
    assert done.written == {"KUBERNETES_PATCH": [patch | {"subresource": "status", "ignoreHookError": True}]}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (IMPORT, "hook.py has no @hook function"),
        (hook_that("pass") + "\nother = hook(on_startup=1)(lambda ctx: None)", "has 2 @hook functions"),
        ("def broken(", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_file_that_is_no_working_hook_says_why(run, source, message):
    done = run(source, "--config")
    assert (done.code, done.printed) == (1, "") and message in done.errors[-1]


@pytest.mark.parametrize("folder", ["hooks", "hooks/lib", "lib"])
def test_an_edited_library_counts_at_once_and_leaves_no_cache(run, tmp_path, folder):
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder / "secrets.py").write_text("raise ImportError('a neighbour hid the standard library')")
    for version in "12":
        (tmp_path / folder / "shared.py").write_text(f"VERSION = {version}")
        done = run(hook_that(f"import secrets, shared\nprint(shared.VERSION, {version})"))
        assert done.printed == f"{version} {version}\n"
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_conversion_is_answered(run):
    body = "ctx.conversion.succeed([o | {'apiVersion': ctx.conversion.to_version} for o in ctx.conversion.objects])"
    review = {"request": {"objects": [{"apiVersion": "x/v1"}]}}
    context = [{"binding": "c", "type": "Conversion", "fromVersion": "x/v1", "toVersion": "x/v2", "review": review}]
    converted = {"convertedObjects": [{"apiVersion": "x/v2"}]}
    assert run(hook_that(body), context=context).written == {"CONVERSION_RESPONSE": [converted]}


def test_the_examples_in_the_manual_work(run, tmp_path):
    backends, its_test, webhook = EXAMPLES
    (tmp_path / "backends.py").write_text(backends)
    (tmp_path / "test_backends.py").write_text(its_test)
    runpy.run_path(str(tmp_path / "test_backends.py"))["test_pods_without_an_address_are_left_out"]()

    context = [{"binding": "a", "type": "Mutating", "review": {"request": {"object": {"metadata": {}}}}}]
    (response,) = run(webhook, context=context).written["ADMISSION_RESPONSE"]
    patch = [{"op": "add", "path": "/metadata/labels", "value": {"owner": "platform"}}]
    assert response["allowed"] and json.loads(base64.b64decode(response["patch"])) == patch

"""Speaks the protocol of an executable that is built with module-sdk 0.12, as its source reads.

`executable` makes a copy of this file in which `BUILD` says what it holds. The Go code itself is never run here.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

BUILD = {}
MODULE = os.environ.get("MODULE_NAME", "default-module")


def executable(*hooks, **build):
    """Each hook is its config, with a `name` and with `does`: Python that may use this file's functions."""
    text = Path(__file__).read_text().replace("BUILD = {}", f"BUILD = { ({'hooks': hooks, **build})!r}", 1)
    return f"#!{sys.executable} -IS\n{text}".encode()


def log(level, msg, **fields):
    if os.environ.get("LOG_LEVEL", "fatal").lower() != "fatal":
        entry = {"level": level, "logger": "hook-controller", "msg": msg, **fields, "time": "2026-01-01T00:00:00Z"}
        print(json.dumps(entry).replace("&", r"\u0026"))


def fail(message):
    sys.exit(json.dumps({"message": f"execute: hook reconcile func: {message}"}) + "\n")


def panic(message):
    log("error", "panic recover", panic={"error": message, "stacktrace": "goroutine 1 [running]:\nmain.main()"})
    sys.exit(0)


def read(variable):
    return json.loads(Path(os.environ[variable]).read_text())


def write(variable, *documents):
    Path(os.environ[variable]).write_text("".join(f"{json.dumps(each)}\n" for each in documents))


def set_value(path, value, variable="VALUES_JSON_PATCH_PATH"):
    write(variable, [{"op": "add", "path": "/" + path.replace(".", "/"), "value": value}])


def snapshot(name):
    """Those of all items, one after another."""
    entries = [each for item in read("BINDING_CONTEXT_PATH") for each in item.get("snapshots", {}).get(name, [])]
    return [each.get("filterResult", each.get("object")) for each in entries]


def config_of(hook):
    bindings = {key: value for key, value in hook.items() if key not in ("name", "does")}
    return {"configVersion": "v1", "metadata": {"name": hook["name"], "path": "example/hooks/"}, **bindings}


def print_config():
    hooks = [config_of(hook) for hook in BUILD["hooks"]]
    answer = {"version": "v1", "hooks": hooks, **({"has_settings_check": True} if BUILD.get("check") else {})}
    if BUILD.get("probe"):
        schedule = {"name": f"{MODULE}-moduleReadinessSchedule", "crontab": BUILD.get("crontab", "*/15 * * * * *")}
        answer["readiness"] = config_of({"name": "readiness", "schedule": [schedule]})
    print(json.dumps(hooks if BUILD.get("is_old") else answer))


def ready():
    """`probe` is an expression that gives the probe's error, or nothing."""
    path = f"/apis/deckhouse.io/v1alpha1/modules/{MODULE}"
    answer = subprocess.run([BUILD["kubectl"], "get", "--raw", path], capture_output=True, text=True)
    if answer.returncode:
        fail(f"get module resource: {answer.stderr.strip()}")
    if not (status := json.loads(answer.stdout).get("status", {})).get("conditions"):
        fail("can't find status.conditions")
    if status["phase"] not in ("Reconciling", "Ready", "Error"):
        return
    error = eval(BUILD["probe"])
    condition = {"type": "IsReady", "status": str(not error)}
    condition |= {"message": error, "reason": "ReadinessProbeFailed"} if error else {}
    patch = {"status": {"conditions": [condition], "phase": "Reconciling" if error else "Ready"}}
    target = {"apiVersion": "deckhouse.io/v1alpha1", "kind": "Module", "namespace": "", "name": MODULE}
    write("KUBERNETES_PATCH_PATH", {"operation": "MergePatch", **target, "mergePatch": patch, "subresource": "/status"})


def check():
    """As in the SDK's example."""
    replicas = read("SETTINGS_PATH").get("replicas", 0)
    if not 0 < replicas <= 3:
        sys.exit(json.dumps({"valid": False, "message": f"replicas cannot be {replicas}", "warnings": None}))
    if replicas == 2:
        sys.exit(json.dumps({"valid": True, "message": "", "warnings": ["two make no quorum"]}))


def run(hook):
    if journal := os.environ.get("JOURNAL"):
        (draft := Path(journal, f".{os.getpid()}")).write_text(
            json.dumps({"hook": hook["name"], "module": MODULE, "context": read("BINDING_CONTEXT_PATH")})
        )
        draft.rename(Path(journal, str(time.time_ns())))
    exec(hook.get("does", ""))


if __name__ == "__main__":
    exec(BUILD.get("at_start", ""))
    match sys.argv[1:]:
        case ["hook", "list"]:
            print(f"Found {len(BUILD['hooks'])} items:")
            print("".join(f"{index} - {hook['name']}\n" for index, hook in enumerate(BUILD["hooks"])), end="")
        case ["hook", "config"]:
            print_config()
        case ["hook", "run", index]:
            run(BUILD["hooks"][int(index)])
        case ["hook", "ready"]:
            ready()
        case ["hook", "check"]:
            check()
        case _:
            log("error", "failed to execute root command", error=f"unknown flag: {sys.argv[1]}")
            sys.exit(1)

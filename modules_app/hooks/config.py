"""What a hook answers to `--config`, checked and brought into one form: that of v1, with every default filled in."""

from collections import Counter
from enum import Enum
from typing import TypeVar

from pydantic import ValidationError

from modules_app.hooks import grammar
from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree
from project.processes import jq

ON_STARTUP = "onStartup"
BEFORE_ALL = "beforeAll"
AFTER_ALL = "afterAll"
BEFORE_HELM = "beforeHelm"
AFTER_HELM = "afterHelm"
BEFORE_DELETE_HELM = "beforeDeleteHelm"
AFTER_DELETE_HELM = "afterDeleteHelm"
ORDERED = (ON_STARTUP, BEFORE_ALL, AFTER_ALL, BEFORE_HELM, AFTER_HELM, BEFORE_DELETE_HELM, AFTER_DELETE_HELM)

KUBERNETES = "kubernetes"
SCHEDULE = "schedule"
VALIDATING = "kubernetesValidating"
MUTATING = "kubernetesMutating"
CONVERSION = "kubernetesCustomResourceConversion"
WEBHOOKS = (VALIDATING, MUTATING, CONVERSION)
LISTED = (KUBERNETES, SCHEDULE, *WEBHOOKS)

MAIN_QUEUE = "main"
V0_EVENTS = {"add": "Added", "update": "Modified", "delete": "Deleted"}

_Part = TypeVar("_Part", bound=grammar.Part)


class Place(Enum):
    """Where a hook lives, with the ordered bindings that exist there."""

    MODULE = (ON_STARTUP, BEFORE_HELM, AFTER_HELM, BEFORE_DELETE_HELM, AFTER_DELETE_HELM)
    GLOBAL = (ON_STARTUP, BEFORE_ALL, AFTER_ALL)
    SHELL = (ON_STARTUP,)


def parse(output: bytes, hook: str, place: Place) -> Tree:
    source = f"The answer of {hook} to --config"
    written = yaml.load_mapping(output, source)
    if not written.keys() - {"configVersion"}:
        raise Invalid(f"{source} names no binding. An executable file that is not a hook belongs in a `lib` folder.")
    return normalized(written, source, place)


def normalized(written: Tree, source: str, place: Place) -> Tree:
    if written.get("configVersion", "v0") != "v0":
        config = _checked(grammar.V1, written, source).model_dump()
    elif v1_only := written.keys() & {KUBERNETES, "settings", *WEBHOOKS}:
        raise Invalid(f"{source}: `{min(v1_only)}` needs `configVersion: v1`.")
    else:
        config = _from_v0(_checked(grammar.V0, written, source))
    config = {key: value for key, value in config.items() if value not in (None, [])}
    if misplaced := [key for key in ORDERED if key in config and key not in place.value]:
        belongs = "global hooks (GLOBAL_HOOKS_DIR)" if misplaced[0] in Place.GLOBAL.value else "a module's hooks"
        raise Invalid(f"{source}: `{misplaced[0]}` is only for {belongs}.")
    for family in (KUBERNETES, SCHEDULE):
        for index, binding in enumerate(config.get(family, [])):
            _complete(binding, family, f"{source}: {family}[{index}]")
    _check_snapshot_names(config, source)
    return config


def changed(family: str, binding: Tree, fields: Tree, source: str) -> Tree:
    """A binding with other fields laid over it. It stays in its queue, under its name."""
    if fixed := fields.keys() & {"name", "queue", "group", "includeSnapshotsFrom"}:
        raise Invalid(f"{source}: `{min(fixed)}` cannot be changed.")
    forgotten = {"apiVersion": ""} if "kind" in fields else {}
    part = grammar.Kubernetes if family == KUBERNETES else grammar.Schedule
    result = _checked(part, {**binding, **forgotten, **fields, "disabled": False}, source).model_dump()
    _complete(result, family, source)
    return result


def snapshot_names(config: Tree, binding: Tree) -> list[str]:
    """The `kubernetes` bindings whose snapshots come with this binding."""
    grouped = [each["name"] for each in config.get(KUBERNETES, []) if binding["group"] == each["group"] != ""]
    return list(dict.fromkeys([*binding["includeSnapshotsFrom"], *grouped]))


def _checked(part: type[_Part], written: Tree, source: str) -> _Part:
    try:
        return part.model_validate(written)
    except ValidationError as error:
        first = error.errors()[0]
        field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"]).lstrip(".")
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        message = {"missing": "is required", "too_short": "must not be empty"}.get(first["type"], message)
        where = f"{source}: `{field}`:" if field else source
        raise Invalid(f"{where} {message}{'' if message.endswith('?') else '.'}") from None


def _complete(binding: Tree, family: str, where: str) -> None:
    binding["name"], binding["queue"] = binding["name"] or family, binding["queue"] or MAIN_QUEUE
    if binding.get("jqFilter"):
        try:
            jq.check(binding["jqFilter"])
        except jq.FilterError as error:
            raise Invalid(f"{where}.jqFilter: {error}") from None


def _check_snapshot_names(config: Tree, source: str) -> None:
    names = Counter(binding["name"] for binding in config.get(KUBERNETES, []))
    for family in LISTED:
        for index, binding in enumerate(config.get(family, [])):
            for name in binding["includeSnapshotsFrom"]:
                if names[name] != 1:
                    raise Invalid(
                        f"{source}: {family}[{index}].includeSnapshotsFrom names {name}, but "
                        f"{'several `kubernetes` bindings have' if names[name] else 'no `kubernetes` binding has'} "
                        "that name."
                    )


def _from_v0(old: grammar.V0) -> Tree:
    def watch(event: grammar.V0Event) -> Tree:
        namespaces = [] if event.namespace_selector.any else event.namespace_selector.match_names
        return {
            **event.model_dump(include={"kind", "jq_filter", "allow_failure"}),
            "name": event.name or "onKubernetesEvent",
            "executeHookOnEvent": [V0_EVENTS[word] for word in event.event],
            "executeHookOnSynchronization": False,
            "labelSelector": event.selector.model_dump(),
            "nameSelector": {"matchNames": [event.object_name] if event.object_name else []},
            "namespace": {"nameSelector": {"matchNames": namespaces}},
        }

    return {
        **old.model_dump(exclude={"on_kubernetes_event"}),
        SCHEDULE: [grammar.Schedule.model_validate(each.model_dump()).model_dump() for each in old.schedule],
        KUBERNETES: [grammar.Kubernetes.model_validate(watch(each)).model_dump() for each in old.on_kubernetes_event],
    }

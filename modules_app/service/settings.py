"""Reading, previewing and changing a module's keys of the ConfigMap."""

import hmac
import json
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from modules_app.config import config_map
from modules_app.models import Global, Module
from modules_app.operations import save_settings
from modules_app.operations.requests import SaveRequest
from modules_app.plan import all_modules
from modules_app.runner import verdicts
from modules_app.service import modules
from modules_app.service.modules import Section
from modules_app.values.config import MAINTENANCE_MODE, MAINTENANCE_SUFFIX, ConfigData
from modules_app.values.names import ENABLED_SUFFIX, parse_flag
from project.accounts.roles import Actor, Role
from project.common import values_files, yaml
from project.common.errors import Conflict, Invalid, StalePlan, TooLarge
from project.common.masking import Masker, names_a_secret
from project.common.targets import Target
from project.common.trees import Tree, digest, dropped_paths, mapping_at
from project.common.yaml_edit import rewritten
from project.operations import previews
from project.operations.lanes import EXCLUSIVE
from project.operations.planning import Plan
from project.storage import keys
from releases_app.helm import manifests
from releases_app.plans import clearance
from releases_app.releases import desired

SOURCE = "The settings"

Keys = dict[str, str | None]

# What it means to write each of a section's keys, by the key's suffix.
_EDITS: dict[str, Callable[[str | None], str]] = {
    "": lambda text: "Change the settings of",
    ENABLED_SUFFIX: lambda text: {True: "Enable", False: "Disable", None: "Reset the flag of"}[parse_flag(text)],
    MAINTENANCE_SUFFIX: lambda text: "Start maintenance of" if text else "End maintenance of",
}


@dataclass(frozen=True)
class Settings:
    """One section's keys as they are in the cluster now. Without a masker, secrets show."""

    scope: Section
    config: ConfigData
    masker: Masker | None

    @classmethod
    def read(cls, actor: Actor, name: str, *, reveal: bool = False) -> "Settings":
        scope = modules.section(name)
        return cls(scope, config_map.read(), modules.masker_unless(actor, scope.target, reveal=reveal))

    @property
    def keys(self) -> Keys:
        suffixes = ("", ENABLED_SUFFIX, MAINTENANCE_SUFFIX) if isinstance(self.scope, Module) else ("",)
        return {self.scope.key + suffix: self.config.data.get(self.scope.key + suffix) for suffix in suffixes}

    @property
    def version(self) -> str:
        """Keyed, so that it cannot be used to test a guess at a password."""
        return hmac.digest(keys.derive("settings"), json.dumps(self.keys).encode(), "sha256").hex()[:20]

    @cached_property
    def error(self) -> str:
        try:
            self.config.section(self.scope.key)
        except Invalid as problem:
            return str(problem)
        return ""

    @cached_property
    def plain(self) -> Tree:
        """Text that cannot be read cannot be masked either, so the last good values stand in for it."""
        return self.scope.config_values if self.error else self.config.section(self.scope.key)

    @cached_property
    def values(self) -> Tree:
        return self._shown(self.plain)

    @property
    def inherited(self) -> Tree:
        return self._shown(self.scope.layers.inherited)

    @property
    def text(self) -> str:
        """As it was typed, with its comments, unless that would show a secret."""
        typed = self.config.data.get(self.scope.key, "")
        if not self.masker or (not self.error and digest(self.values) == digest(self.plain) and not self._may_hide_one):
            return typed
        return yaml.dump(self.values) if self.values else ""

    @property
    def _may_hide_one(self) -> bool:
        """In a line that was commented out."""
        typed = self.config.data.get(self.scope.key, "")
        comments = (line.partition("#")[2].strip() for line in typed.splitlines())
        return any(names_a_secret(comment.partition(":")[0]) for comment in comments if ":" in comment)

    @property
    def enabled(self) -> bool | None:
        with suppress(Invalid):
            return self.config.flag(self.scope.key) if isinstance(self.scope, Module) else None
        return None

    @property
    def in_maintenance(self) -> bool:
        return bool(self.keys.get(self.scope.key + MAINTENANCE_SUFFIX))

    def unmasked(self, section: Tree) -> Tree:
        """Puts the current secrets back into a section that was edited with them hidden."""
        self._shown(self.plain)
        restored: Tree = self.masker.restore(section) if self.masker else section
        return restored

    def _shown(self, tree: Tree) -> Tree:
        shown: Tree = self.masker.learn_secrets(self.scope.secrets_in(tree)).values(tree) if self.masker else tree
        return shown


@dataclass
class Save(modules.ModuleChange[SaveRequest]):
    current: Settings
    remarks: Sequence[str]  # of the module's own settings check

    @cached_property
    def _planned(self) -> all_modules.ConvergePlan:
        scope, data, masker = self.current.scope, self.request.data, keys.new_masker()
        before, after = self.current.config, self.current.config.but(data)
        inputs = _inputs(self.current)
        plan = (found := all_modules.of(after, scope.name, masker)).plan
        sides = [_readable(each, data) for each in (before, after)]
        masker.learn_secrets(scope.secrets_in(*(side.get(scope.key, {}) for side in sides)))
        plan.values_diff = manifests.diff(*map(masker.values, sides))
        was, becomes = (mapping_at(side, scope.key) for side in sides)
        plan.dropped_values = [masker.text(path) for path in dropped_paths(was, becomes, f"/{scope.key}")]
        plan.notes[:0] = self.remarks
        if not data:
            plan.notes.insert(0, "The settings are the same as now.")
        plan.inputs = inputs | plan.inputs
        return found

    def draw_up(self) -> tuple[Plan, SaveRequest]:
        found = self._planned
        return found.plan, self.request.but(plan=found.plan.shown(), shown_removals=found.removals)

    def require_possible(self, plan: Plan) -> None:
        if self.named:
            refusals = self._planned.certain_refusals
            clearance.require_accepted(refusals, self.request.accept_refusals, "Nothing was saved.")


def changing(
    actor: Actor,
    name: str,
    *,
    values: Tree | str | None = None,
    enabled: bool | None = None,
    maintenance: bool | None = None,
    texts: Keys | None = None,
    version: str | None = None,
    accept_refusals: Sequence[str] | None = None,
    plan: uuid.UUID | None = None,
) -> Save:
    """None leaves that part as it is. `version` is that of the settings which the caller started from.

    `texts` are keys as the ConfigMap has had them before.
    """
    actor.require(Role.OPERATOR, "change a module's settings")
    current = Settings.read(actor, name)
    scope = current.scope
    if version not in (None, current.version):
        raise StalePlan(f"Someone else changed the settings of {name} after you read them. Nothing was saved.")
    if isinstance(scope, Module) and not scope.path:
        raise Conflict(f"The module {name} has no folder, so its settings would have no effect.")
    enables = enabled or parse_flag((texts or {}).get(scope.key + ENABLED_SUFFIX))
    if isinstance(scope, Module) and scope.dropped_by and enables:
        raise Conflict(f"The module {name} is not in {scope.dropped_by}. To keep it, roll the source back.")
    if isinstance(scope, Global) and (enabled, maintenance) != (None, None):
        raise Invalid("The global settings have no `enabled` and no `maintenance`.")
    asked: Keys = {key: text for key, text in (texts or {}).items() if key in current.keys}
    if values is not None:
        asked[scope.key] = _text(current, values)
    if enabled is not None:
        asked[scope.key + ENABLED_SUFFIX] = str(enabled).lower()
    if maintenance is not None:
        asked[scope.key + MAINTENANCE_SUFFIX] = MAINTENANCE_MODE if maintenance else None
    data = {key: text for key, text in asked.items() if text != current.keys[key]}
    accepted, target = desired.accepted(accept_refusals), Target.parse(scope.target)
    request = SaveRequest(module=scope.name, data=data, expected=current.keys, accept_refusals=accepted)
    if named := previews.find(plan, target, save_settings.KIND) if plan else None:
        previews.require_fresh(named.inputs, _inputs(current))
        if asked and data != named.request.data:
            raise StalePlan("The plan is stale: it was not previewed with these settings. Preview again.")
        data, request = named.request.data, named.request.but(accept_refusals=accepted)
    flag, remarks = parse_flag(data.get(scope.key + ENABLED_SUFFIX)), []
    if scope.key in data or flag:
        layers = scope.layers.with_config(current.config.but(data).section(scope.key), SOURCE)
        remarks = [] if flag is False else verdicts.on_unsaved(scope, layers, keys.new_masker())
    edits = [f"{_EDITS[key.removeprefix(scope.key)](text)} {scope.name}" for key, text in data.items()]
    title = edits[0] if len(edits) == 1 else f"{_EDITS[''](None)} {scope.name}"
    return Save(
        actor,
        save_settings.KIND,
        target,
        title if isinstance(scope, Module) else "Change the global settings",
        request,
        current,
        remarks,
        named=named,
        lanes={f"settings:{scope.key}": EXCLUSIVE},
        audited=" ".join(f"{edit}." for edit in edits) if len(edits) > 1 else "",
    )


def _inputs(current: Settings) -> dict[str, str]:
    return {**modules.plan_inputs(current.scope), "the ConfigMap": current.version}


def _text(current: Settings, values: Tree | str) -> str | None:
    """What is typed is saved as typed, with its secrets put back. A section with no text has no key."""
    typed = yaml.load_mapping(values, SOURCE) if isinstance(values, str) else values
    if isinstance(values, str) and current.plain and not typed:
        values_files.require_content(values, SOURCE.lower())
    values_files.require_plain(typed, SOURCE)
    section = current.unmasked(typed)
    if isinstance(values, str) and digest(section) == digest(typed) and section:
        return values.removeprefix("\ufeff").replace("\r\n", "\n")
    if not current.error and digest(section) == digest(current.plain):
        return current.keys[current.scope.key]
    if len(json.dumps(section)) > yaml.MAX_BYTES:
        raise TooLarge(f"{SOURCE} are larger than the limit of {yaml.MAX_BYTES >> 20} MiB.")
    # Text that was typed with masked secrets holds the newest comments. Without any, those that are saved stay.
    is_commented = isinstance(values, str) and "#" in values
    return rewritten(str(values) if is_commented else current.keys[current.scope.key] or "", section) or None


def _readable(config: ConfigData, data: Keys) -> Tree:
    def read(key: str) -> object:
        if key.endswith((ENABLED_SUFFIX, MAINTENANCE_SUFFIX)) and "\n" not in config.data[key].strip():
            return config.data[key]
        try:
            return config.section(key)
        except Invalid:
            return "(not readable)"

    return {key: read(key) for key in data if key in config.data}

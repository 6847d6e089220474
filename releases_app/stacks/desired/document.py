"""A stack as its file has it, once the client has read the files that it names."""

import difflib
import json
import re
import uuid
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import InitErrorDetails, PydanticCustomError

from project.common import names
from project.common.environment import parse_duration
from project.common.errors import Invalid
from project.common.trees import MAX_DEPTH, Tree
from releases_app.helm.records import NAME
from releases_app.releases.desired import Asked, SecretValue

MAX_RELEASES, MAX_STAGES, MAX_PARTS = 500, 20, 100
LONGEST_SOAK = 7 * 24 * 3600
STOP, ROLLBACK = "stop", "rollback"
_SHOWN_KEYS = 20
_NOT_IN_A_FILE = ("plan", "charts", "prune")


def _refusal(message: str) -> PydanticCustomError:
    return PydanticCustomError("invalid", "{message}", {"message": message.removesuffix(".")})


def _label(text: str) -> str:
    try:
        return names.label(text, "It")
    except Invalid as problem:
        raise _refusal(str(problem)) from None


def _release_name(text: str) -> str:
    if len(text := text.strip()) > 53 or not NAME.fullmatch(text):
        raise _refusal("A release's name has 1 to 53 lower-case letters, digits and `-`, with no `-` at either end")
    return text


def _text(value: Any) -> Any:
    if isinstance(value, float):
        raise _refusal("Put it in quotes, or 1.10 would be read as 1.1")
    if isinstance(value, str) and "\0" in value:
        raise _refusal("It must not hold a NUL character")
    return json.dumps(value) if isinstance(value, int) else value.strip() if isinstance(value, str) else value


def _selector(value: Any) -> Any:
    if not isinstance(value, dict):
        raise _refusal("It must be labels, such as {env: prod}. For one cluster, write {name: ITS-NAME}")
    return value


def _seconds(value: Any) -> float:
    text = str(value).strip().lower()
    if (seconds := parse_duration(text if text[-1:].isalpha() else f"{text}s")) is None or seconds > LONGEST_SOAK:
        raise _refusal(f"It must be a time such as 90s, 10m or 2h, of at most {LONGEST_SOAK // 3600}h")
    return seconds


Label = Annotated[str, AfterValidator(_label)]
ReleaseName = Annotated[str, AfterValidator(_release_name)]
Text = Annotated[str, BeforeValidator(_text), Field(max_length=2000)]
Selector = Annotated[
    dict[str, Text],
    Field(max_length=MAX_PARTS, description="Labels, of which all must match."),
    BeforeValidator(_selector),
]
Layers = Annotated[list[dict[str, Any]], Field(max_length=MAX_PARTS, description="Later ones win.")]
OnFailure = Annotated[Literal["stop", "rollback"], BeforeValidator(lambda word: str(word).strip().lower())]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, given: Any) -> Any:
        """A key with nothing after it counts as left out."""
        if not isinstance(given, dict):
            raise _refusal("It must be a mapping of `key: value` lines")
        known = {to_camel(name).lower(): to_camel(name) for name in cls.model_fields}
        if unknown := [key for key in given if key not in known.values()][:_SHOWN_KEYS]:
            errors, usual = [], [key for key in known.values() if key not in _NOT_IN_A_FILE]
            for key in unknown:
                near = difflib.get_close_matches(key[:60].lower(), known, 1)
                hint = f"Did you mean `{known[near[0]]}`?" if near else f"There are: {', '.join(usual)}"
                errors.append(InitErrorDetails(type=_refusal(f"There is no such key. {hint}"), loc=(key,), input=None))
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return {key: value for key, value in given.items() if value is not None}


class StageIn(Part):
    name: Label | None = None
    clusters: Selector
    soak: Annotated[float, BeforeValidator(_seconds, json_schema_input_type=float | str)] = 0
    tests: StrictBool = False
    at_once: int = Field(1, ge=1, le=1000, strict=True, description="How many clusters change side by side.")
    approval: StrictBool = False
    environment: Text = Field("", description="Of a helmfile. Only the client uses it.")


class PerClusterIn(Part):
    clusters: Selector
    values: Layers


class SecretValueIn(Part):
    secret: Text
    key: Text
    path: Text

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if len(self.secret) > 253 or not NAME.fullmatch(self.secret) or not re.fullmatch(r"[\w.-]+", self.key):
            raise _refusal("`secret` must be the name of a Secret in the release's namespace, and `key` a key of it")
        if not all(keys := self.source.keys) or len(keys) >= MAX_DEPTH or "[" in self.path:
            raise _refusal("`path` must be keys with dots between them, such as db.password, and no place in a list")
        return self

    @property
    def source(self) -> SecretValue:
        return SecretValue(self.secret, self.key, self.path)


class StackReleaseIn(Part):
    name: ReleaseName
    namespace: Label
    chart: Text = Field("", description="`repository/name`, an address, or a key of `charts`. Left out, it stays.")
    repository: Text = Field("", description="The URL of a registered repository. `chart` is then only a name.")
    version: Text = Field("", description="One version, or a range. By default the newest stable one.")
    installed: StrictBool = True
    needs: list[Text] = Field([], max_length=MAX_RELEASES)
    values: Layers = []
    per_cluster: list[PerClusterIn] = Field([], max_length=MAX_PARTS)
    values_from: list[SecretValueIn] = Field([], max_length=MAX_PARTS)
    stages: list[Text] | None = Field(None, min_length=1, max_length=MAX_STAGES, description="Only in these.")
    clusters: Selector = {}
    crds: Text | None = None
    wait: StrictBool | None = None
    timeout: float | str | None = None
    take_ownership: StrictBool | None = None
    force_conflicts: StrictBool | None = None
    no_hooks: StrictBool | None = None
    description: Text | None = None
    accept_refusals: list[Text] = []
    overrides: dict[str, Text] = {}

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}"

    def options(self, longest_timeout: float) -> Tree:
        shared = self.model_dump(include=self.model_fields_set & {*Asked.__annotations__} - {"values"})
        return Asked(**shared).options(longest_timeout)


class StagedIn(Part):
    stages: list[StageIn] | None = Field(None, min_length=1, max_length=MAX_STAGES)
    on_failure: OnFailure = "stop"
    plan: uuid.UUID | None = Field(None, description="A preview's id. It needs nothing beside it.")

    @property
    def is_only_a_plan(self) -> bool:
        return self.model_fields_set == {"plan"}


class StackIn(StagedIn):
    name: Label | None = None
    releases: list[StackReleaseIn] | None = Field(None, max_length=MAX_RELEASES)
    charts: dict[str, str] = Field({}, max_length=MAX_RELEASES, description="Local charts, as archives in base64.")
    prune: StrictBool = Field(False, description="Uninstall the releases that have left the stack.")


class PromotionIn(StagedIn):
    namespace: Label | None = None
    name: ReleaseName | None = None
    chart: Text = Field("", description="`repository/name`. By default where the release has its chart from.")
    version: Text = ""

"""The fields of a hook's configuration, under their upstream names."""

import difflib
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    model_validator,
)
from pydantic.alias_generators import to_camel

from modules_app.hooks import cron
from project.common.environment import parse_duration

MAX_BINDINGS = 100


def _one_of(*words: str) -> AfterValidator:
    def canonical(text: str) -> str:
        if found := next((word for word in words if word.lower() == text.lower()), None):
            return found
        raise ValueError(f"must be one of {', '.join(words)}")

    return AfterValidator(canonical)


def _crontab(text: str) -> str:
    cron.next_after(text, datetime.now(UTC))
    return text


def _duration(text: Any) -> float:
    if (seconds := 0 if str(text) == "0" else parse_duration(str(text))) is None or seconds > 365 * 86_400:
        raise ValueError("must be a duration such as 30s")
    return seconds


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be printable text")
    return text


Text = Annotated[str, StringConstraints(max_length=253), AfterValidator(_printable)]
Name = Annotated[Text, Field(min_length=1)]
# These end up in selectors and paths, where a comma or a slash would mean something else.
LabelKey = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][-A-Za-z0-9_./]*$", max_length=317)]
LabelValue = Annotated[str, StringConstraints(pattern=r"^[-A-Za-z0-9_.]*$", max_length=63)]
Events = list[Annotated[str, _one_of("Added", "Modified", "Deleted")]]


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("must be a mapping")
        known = {str(field.alias).lower(): field.alias for field in cls.model_fields.values()}
        for key in data.keys() - known.values():
            close = difflib.get_close_matches(key.lower(), known, n=1)
            raise ValueError(f"has no field `{key}`" + (f"; did you mean `{known[close[0]]}`?" if close else ""))
        return {key: value for key, value in data.items() if value is not None}


class LabelRequirement(Part):
    key: LabelKey
    operator: Annotated[str, _one_of("In", "NotIn", "Exists", "DoesNotExist")]
    values: list[LabelValue] = []

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("needs `values` with In and NotIn, and takes none otherwise")
        return self


class LabelSelector(Part):
    match_labels: dict[LabelKey, LabelValue] = {}
    match_expressions: list[LabelRequirement] = []


class FieldRequirement(Part):
    field: LabelKey
    operator: Annotated[str, _one_of("=", "==", "Equals", "!=", "NotEquals")]
    value: Text = ""


class FieldSelector(Part):
    match_expressions: list[FieldRequirement] = []


class NameSelector(Part):
    match_names: list[Name] = Field(default=[], max_length=MAX_BINDINGS)


class NamespaceSelector(Part):
    name_selector: NameSelector = NameSelector()
    label_selector: LabelSelector | None = None


class WithSnapshots(Part):
    name: Text = ""
    group: Text = ""
    include_snapshots_from: list[Name] = []


class Queued(WithSnapshots):
    queue: Text = ""
    allow_failure: StrictBool = False
    disabled: StrictBool = False


class Schedule(Queued):
    crontab: Annotated[Name, AfterValidator(_crontab)]


class Kubernetes(Queued):
    kind: Name
    api_version: Annotated[str, StringConstraints(pattern=r"^(([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+)?$")] = ""
    execute_hook_on_event: Events | None = None
    watch_event: Events | None = None
    execute_hook_on_synchronization: StrictBool = True
    wait_for_synchronization: StrictBool = True
    keep_full_objects_in_memory: StrictBool = True
    name_selector: NameSelector = NameSelector()
    label_selector: LabelSelector = LabelSelector()
    field_selector: FieldSelector = FieldSelector()
    namespace: NamespaceSelector = NamespaceSelector()
    jq_filter: str = ""
    resynchronization_period: str = ""

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        fields = [requirement.field for requirement in self.field_selector.match_expressions]
        if self.name_selector.match_names and "metadata.name" in fields:
            raise ValueError("cannot have both a `nameSelector` and a field selector on metadata.name")
        if self.execute_hook_on_event is None:
            every = ["Added", "Modified", "Deleted"]
            self.execute_hook_on_event = every if self.watch_event is None else self.watch_event
        self.wait_for_synchronization = self.wait_for_synchronization or not self.queue
        return self


class Rule(Part):
    api_groups: list[str]
    api_versions: list[str]
    resources: list[str]
    operations: list[Annotated[str, _one_of("CREATE", "UPDATE", "DELETE", "CONNECT", "*")]]
    scope: Annotated[str, _one_of("Cluster", "Namespaced", "*")] = "*"


class MatchCondition(Part):
    name: Name
    expression: str


class AdmissionNamespace(Part):
    label_selector: LabelSelector = LabelSelector()


class Mutating(WithSnapshots):
    name: Name
    rules: list[Rule] = []
    label_selector: LabelSelector = LabelSelector()
    namespace: AdmissionNamespace = AdmissionNamespace()
    match_conditions: list[MatchCondition] = []
    failure_policy: Annotated[str, _one_of("Fail", "Ignore")] = ""  # a setting has the default
    side_effects: Annotated[str, _one_of("None", "NoneOnDryRun")] = "None"
    timeout_seconds: StrictInt = Field(default=10, ge=1, le=30)


class Validating(Mutating):
    @model_validator(mode="after")
    def _domain_style(self) -> Self:
        if self.name.count(".") < 2:
            raise ValueError("needs a `name` like a domain of three parts, such as images.example.com")
        return self


class ConversionStep(Part):
    from_version: Name
    to_version: Name


class Conversion(WithSnapshots):
    name: Name
    crd_name: Name
    conversions: list[ConversionStep] = Field(min_length=1)


class Settings(Part):
    execution_min_interval: Annotated[float, BeforeValidator(_duration)]
    execution_burst: int = Field(ge=0, le=1_000_000)


Order = Annotated[StrictInt, Field(ge=0)] | None
_SOME: Any = Field(default=[], min_length=1, max_length=MAX_BINDINGS)


class Orders(Part):
    on_startup: StrictInt | None = None
    before_all: Order = None
    after_all: Order = None
    before_helm: Order = None
    after_helm: Order = None
    before_delete_helm: Order = None
    after_delete_helm: Order = None


class V1(Orders):
    config_version: Literal["v1"]
    schedule: list[Schedule] = _SOME
    kubernetes: list[Kubernetes] = _SOME
    kubernetes_validating: list[Validating] = _SOME
    kubernetes_mutating: list[Mutating] = _SOME
    kubernetes_custom_resource_conversion: list[Conversion] = _SOME
    settings: Settings | None = None


class V0Schedule(Part):
    name: Text = ""
    crontab: Annotated[Name, AfterValidator(_crontab)]
    allow_failure: StrictBool = False


class V0Namespaces(Part):
    match_names: list[Name] = []
    any: StrictBool = False


class V0Event(Part):
    name: Text = ""
    kind: Name
    event: list[Annotated[str, _one_of("add", "update", "delete")]] = []
    selector: LabelSelector = LabelSelector()
    object_name: Text = ""
    namespace_selector: V0Namespaces = V0Namespaces()
    disable_debug: StrictBool = False  # without effect
    jq_filter: str = ""
    allow_failure: StrictBool = False


class V0(Orders):
    config_version: Literal["v0"] = "v0"
    schedule: list[V0Schedule] = Field(default=[], max_length=MAX_BINDINGS)
    on_kubernetes_event: list[V0Event] = Field(default=[], max_length=MAX_BINDINGS)

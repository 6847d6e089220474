"""The parts of `dogu.json`, read by the rules of Go's JSON decoder."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_pascal

from project.common.errors import Invalid
from releases_app.dogus.desired import versions

OPERATOR = "k8s-dogu-operator"

SIMPLE_NAME = r"[a-z0-9](?:[a-z0-9-]{0,51}[a-z0-9])?"  # with a suffix of ten, it still names a pod's volume
NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,62}}/{SIMPLE_NAME}")
NAME_RULE = "a namespace, a slash and a lower-case name of up to 53 characters, such as official/ldap"
_IMAGE = r"(?:[A-Za-z0-9.-]{1,253}(?::[0-9]{1,5})?/)?[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*"


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:80]!r} is not {rule}")
        return text

    return AfterValidator(check)


def _read_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        try:
            parse(text)
        except Invalid as problem:
            raise ValueError(str(problem)) from None
        return text

    return AfterValidator(check)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _account_number(value: Any) -> Any:
    """Written as text in descriptors."""
    if isinstance(value, str) and not re.fullmatch(r"[0-9]{0,10}", value := value.strip()):
        raise ValueError(f'{value[:80]!r} is not a numeric id, such as "1000"')
    return (int(value) if value else None) if isinstance(value, str) else value


Name = Annotated[str, _matching(NAME.pattern, NAME_RULE)]
Image = Annotated[str, _matching(_IMAGE, "an image's name without a tag, such as registry.example/official/ldap")]
Version = Annotated[str, _read_by(versions.parse)]
Text = Annotated[str, _matching(r"[^\x00]*", "text without a NUL")]
Port = Annotated[int, Field(strict=True, ge=1, le=65535)]
Flag = Annotated[bool, Field(strict=True)]
Id = Annotated[Annotated[int, Field(strict=True, ge=0, lt=2**31)] | None, BeforeValidator(_account_number)]
Capability = Annotated[str, _matching(r"[A-Z_]+", "a capability in capitals, such as NET_RAW")]


class Part(BaseModel):
    """Keys match in any letter case and the last one wins. Null is absence, and unknown keys are ignored."""

    model_config = ConfigDict(frozen=True, alias_generator=to_pascal, str_strip_whitespace=True, str_max_length=8192)

    @model_validator(mode="before")
    @classmethod
    def _with_known_spellings(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = {field.alias.lower(): field.alias for field in cls.model_fields.values() if field.alias}
        return {known[key.lower()]: value for key, value in given.items() if key.lower() in known and value is not None}


class Dependency(Part):
    type: Annotated[
        Literal["dogu", "client", "package", "component"], BeforeValidator(lambda kind: _lower(kind) or "dogu")
    ] = "dogu"
    name: Annotated[str, Field(min_length=1)]
    version: Annotated[str, _read_by(versions.parse_constraint)] = ""

    @field_validator("version", mode="before")
    @classmethod
    def _only_if_read(cls, version: Any, info: ValidationInfo) -> Any:
        """A component's is in SemVer, and nothing checks it."""
        return "" if info.data.get("type") == "component" else version

    @model_validator(mode="after")
    def _names_a_dogu(self) -> Self:
        if self.type == "component" and not re.fullmatch(SIMPLE_NAME, self.name):
            raise ValueError(f"{self.name[:80]!r} is not a component's name, such as k8s-prometheus")
        if self.type == "dogu" and not re.fullmatch(SIMPLE_NAME, self.name):
            raise ValueError(f"{self.name[:80]!r} is not a dogu's name without its namespace, such as ldap")
        return self


# The older format lists names only.
Dependencies = tuple[
    Annotated[Dependency, BeforeValidator(lambda given: {"name": given} if isinstance(given, str) else given)], ...
]


class Command(Part):
    name: Annotated[str, Field(min_length=1)]
    command: Annotated[Text, Field(min_length=1)]


class ServiceAccount(Part):
    type: Annotated[str, _matching(SIMPLE_NAME, "the name of a dogu or a component, such as postgresql")]
    params: tuple[Text, ...] = ()
    kind: Annotated[str, AfterValidator(lambda kind: kind or "dogu")] = "dogu"


class HealthCheck(Part):
    type: Annotated[str, BeforeValidator(_lower)] = ""
    port: Annotated[int, Field(strict=True, ge=0, le=65535)] = 0
    state: Annotated[Text, AfterValidator(lambda state: state or "ready")] = "ready"

    @model_validator(mode="after")
    def _has_a_port(self) -> Self:
        if self.type == "tcp" and not self.port:
            raise ValueError("a tcp check needs a Port")
        return self


class ExposedPort(Part):
    type: Annotated[Literal["tcp", "udp", "sctp"], BeforeValidator(lambda kind: _lower(kind) or "tcp")] = "tcp"
    container: Port
    # Never refused, since installed descriptors may hold anything here.
    host: Annotated[int, BeforeValidator(lambda port: port if type(port) is int and 0 < port < 65536 else 0)] = 0


class _MapContent(Part):
    name: Annotated[str, _matching(r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?", "the name of a ConfigMap")]


class _MapParams(Part):
    type: Annotated[Literal["configmap"], BeforeValidator(_lower)]
    content: _MapContent


class _OperatorClient(Part):
    params: _MapParams


class _Client(Part):
    name: str = ""


def _only_ours(client: Any) -> Any:
    """The parameters for other clients have forms of their own."""
    return client if _Client.model_validate(client).name == OPERATOR else None


class Volume(Part):
    name: Annotated[str, _matching(r"\w[\w.-]{0,254}", "the name of one folder")]
    path: Annotated[str, _matching(r"/[^\x00]+", "an absolute path")]
    owner: Id = None
    group: Id = None
    needs_backup: Flag = True
    clients: tuple[Annotated[_OperatorClient | None, BeforeValidator(_only_ours)], ...] = ()

    @property
    def config_map(self) -> str:
        """The ConfigMap that is mounted here in place of storage, if any."""
        return next((client.params.content.name for client in self.clients if client), "")

    @model_validator(mode="after")
    def _can_name_a_pods_volume(self) -> Self:
        if self.config_map and not re.fullmatch(SIMPLE_NAME, self.name):
            raise ValueError("the Name of a ConfigMap's volume may hold only lower-case letters, digits and hyphens")
        return self


class Setting(Part):
    name: str = ""
    default: Annotated[str, Field(max_length=1 << 20)] = ""


class Capabilities(Part):
    add: tuple[Capability, ...] = ()
    drop: tuple[Capability, ...] = ()


class Security(Part):
    capabilities: Capabilities = Capabilities()
    run_as_non_root: Flag = False
    read_only_root_file_system: Flag = False

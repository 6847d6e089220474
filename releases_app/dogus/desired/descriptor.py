"""`dogu.json`: what one version of a dogu is, needs and offers."""

import json
from collections.abc import Iterator
from typing import Any, Self

from pydantic import PrivateAttr, ValidationError, model_validator

from project.common.errors import Conflict, Invalid, TooLarge
from project.common.trees import Tree, require_portable
from releases_app.dogus.desired import descriptor_fields as fields
from releases_app.dogus.desired.versions import DOGU
from releases_app.guards.premises import Need

MAX_BYTES = 512 << 10  # two of them fit into one ConfigMap
# The release of k8s-dogu-operator whose pods Quarterdeck makes, for descriptors that ask for one.
OPERATOR_VERSION = "3.22.0"
SHOWN_FAULTS = 5

# Under Kubernetes the platform's gateway and service discovery do their work.
_NOT_NEEDED = ("nginx", "registrator")
_FAULTS = {
    "missing": "it is missing",
    "model_type": "it must be an object",
    "tuple_type": "it must be a list",
    "string_type": "it must be text in quotes",
    "string_too_short": "it is empty",
    "too_short": "it is empty",
    "int_type": "it must be a whole number without quotes",
    "bool_type": "it must be true or false, without quotes",
}


class Descriptor(fields.Part):
    name: fields.Name
    version: fields.Version
    image: fields.Image
    display_name: str = ""
    description: str = ""
    dependencies: fields.Dependencies = ()
    optional_dependencies: fields.Dependencies = ()
    exposed_commands: tuple[fields.Command, ...] = ()
    exposed_ports: tuple[fields.ExposedPort, ...] = ()
    service_accounts: tuple[fields.ServiceAccount, ...] = ()
    health_checks: tuple[fields.HealthCheck, ...] = ()
    health_check: fields.HealthCheck | None = None  # the older format has one only
    volumes: tuple[fields.Volume, ...] = ()
    configuration: tuple[fields.Setting, ...] = ()
    security: fields.Security = fields.Security()
    _raw: Tree = PrivateAttr(default_factory=dict)

    @property
    def raw(self) -> Tree:
        """The JSON as it was read, with the fields that only the dogu itself uses."""
        return self._raw

    @property
    def namespace(self) -> str:
        """In the dogu registry, not in Kubernetes."""
        return self.name.partition("/")[0]

    @property
    def simple_name(self) -> str:
        return self.name.partition("/")[2]

    @property
    def tagged_image(self) -> str:
        return f"{self.image}:{self.version}"

    @property
    def needs(self) -> tuple[Need, ...]:
        """Other dogus, by simple name."""
        found = (*_needs(self.dependencies, optional=False), *_needs(self.optional_dependencies, optional=True))
        return tuple(need for need in dict.fromkeys(found) if need.name != self.simple_name)

    @property
    def components(self) -> tuple[str, ...]:
        """The parts of the Cloudogu platform that it talks to."""
        return tuple(
            each.name for each in (*self.dependencies, *self.optional_dependencies) if each.type == "component"
        )

    @property
    def checks(self) -> tuple[fields.HealthCheck, ...]:
        """The health checks in either format."""
        return tuple(check for check in (*self.health_checks, self.health_check) if check and check.type)

    def command(self, name: str) -> str | None:
        """Its path in the image."""
        return next((each.command for each in self.exposed_commands if each.name == name), None)

    def require_supported(self) -> None:
        for each in self.dependencies:
            is_operator = (each.type, each.name) == ("client", fields.OPERATOR)
            if is_operator and not DOGU.admits(each.version, OPERATOR_VERSION):
                raise Conflict(
                    f"{self.name} {self.version} needs {fields.OPERATOR} {each.version}, "
                    f"and Quarterdeck stands for version {OPERATOR_VERSION}."
                )

    @model_validator(mode="after")
    def _mounts_each_path_once(self) -> Self:
        seen: dict[str, int] = {}
        for index, volume in enumerate(self.volumes):
            if (first := seen.setdefault(volume.path.rstrip("/"), index)) != index:
                raise ValueError(f"Volumes[{index}].Path: Volumes[{first}] is mounted there already")
        return self


def parse(text: str | bytes, source: str) -> Descriptor:
    """`source` names the text in messages."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if len(data) > MAX_BYTES:
        raise TooLarge(f"{source} is larger than the limit of {MAX_BYTES >> 10} KiB.")
    raw = load_json(data, source)
    if not isinstance(raw, dict):
        raise Invalid(f"{source} must be one JSON object, with Name, Version and Image.")
    try:
        descriptor = Descriptor.model_validate(raw)
    except ValidationError as error:
        faults = [_fault(each) for each in error.errors()[:SHOWN_FAULTS]]
        more = error.error_count() - len(faults)
        raise Invalid(f"{source}: {' '.join(faults)}{f' There are {more} more faults.' if more else ''}") from None
    descriptor._raw = raw
    return descriptor


def load_json(data: bytes, source: str) -> Any:
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        raise Invalid(f"{source}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg}).") from None
    except UnicodeDecodeError:
        raise Invalid(f"{source} is not UTF-8 text.") from None
    except (ValueError, RecursionError):
        raise TooLarge(f"{source} holds a number that is too long, or is nested too deeply.") from None
    require_portable(document, source)
    return document


def _needs(dependencies: fields.Dependencies, *, optional: bool) -> Iterator[Need]:
    for each in dependencies:
        if each.type == "dogu" and each.name not in _NOT_NEEDED:
            yield Need(each.name, each.version, optional)


def _fault(error: Any) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"]).lstrip(".")
    reason = _FAULTS.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return f"{path}{': ' if path else ''}{reason.rstrip('.')}."

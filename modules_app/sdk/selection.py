"""Which objects a binding sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from modules_app.sdk.documents import given, listed
from project.common.trees import Tree


@dataclass(frozen=True)
class Label:
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: Sequence[str] = ()


@dataclass(frozen=True)
class Field:
    field: str
    operator: Literal["=", "==", "Equals", "!=", "NotEquals"]
    value: str


Labels = Mapping[str, str] | Sequence[Label]
Fields = Mapping[str, str] | Sequence[Field]


def selectors(
    *,
    names: Sequence[str] | None = None,
    namespaces: Sequence[str] | None = None,
    namespace_labels: Labels | None = None,
    labels: Labels | None = None,
    fields: Fields | None = None,
) -> Tree:
    """The keys of a v1 binding. None leaves a key out; an empty selector matches everything."""
    return given(
        nameSelector=_names(names),
        namespace=given(nameSelector=_names(namespaces), labelSelector=_labels(namespace_labels)) or None,
        labelSelector=_labels(labels),
        fieldSelector=_fields(fields),
    )


def _names(names: Sequence[str] | None) -> Tree | None:
    return None if names is None else {"matchNames": listed(names)}


def _labels(labels: Labels | None) -> Tree | None:
    if labels is None:
        return None
    if isinstance(labels, Mapping):
        return {"matchLabels": dict(labels)}
    expressions = [given(key=each.key, operator=each.operator, values=listed(each.values) or None) for each in labels]
    return {"matchExpressions": expressions}


def _fields(fields: Fields | None) -> Tree | None:
    if fields is None:
        return None
    if isinstance(fields, Mapping):
        fields = [Field(field, "Equals", value) for field, value in fields.items()]
    return {"matchExpressions": [{"field": f.field, "operator": f.operator, "value": f.value} for f in fields]}

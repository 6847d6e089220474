"""From a `kubernetes` binding to the lists that have to be watched for it."""

import re
from dataclasses import dataclass

from project.common.trees import Tree

_REQUIREMENTS = {"In": "{key} in ({values})", "NotIn": "{key} notin ({values})", "Exists": "{key}"}


@dataclass(frozen=True)
class Selection:
    """Written in one canonical way, so that equal bindings get equal selections."""

    namespace: str = ""
    labels: str = ""
    fields: str = ""

    @property
    def query(self) -> dict[str, str]:
        return {name: text for name, text in (("labelSelector", self.labels), ("fieldSelector", self.fields)) if text}


def label_selector(selector: Tree) -> str:
    parts = {f"{key}={value}" for key, value in selector["matchLabels"].items()}
    for each in selector["matchExpressions"]:
        form = _REQUIREMENTS.get(each["operator"], "!{key}")
        parts.add(form.format(key=each["key"], values=",".join(sorted(each["values"]))))
    return ",".join(sorted(parts))


def _field(name: str, operator: str, value: str) -> str:
    escaped = re.sub(r"([\\,=])", r"\\\1", value)
    return f"{name}{'!=' if operator in ('!=', 'NotEquals') else '='}{escaped}"


def namespace_labels(binding: Tree, *, namespaced: bool) -> Selection | None:
    """Which namespaces count, if their labels decide that."""
    selector = binding["namespace"]["labelSelector"]
    return Selection(labels=label_selector(selector)) if selector is not None and namespaced else None


def selections(binding: Tree, *, namespaced: bool) -> list[Selection]:
    """One for each named namespace and object, so that credentials which are limited to those suffice."""
    by_name = namespaced and binding["namespace"]["labelSelector"] is None
    namespaces = binding["namespace"]["nameSelector"]["matchNames"] if by_name else []
    requirements = binding["fieldSelector"]["matchExpressions"]
    fields = {_field(each["field"], each["operator"], each["value"]) for each in requirements}
    names = [{_field("metadata.name", "=", name)} for name in sorted(set(binding["nameSelector"]["matchNames"]))]
    return [
        Selection(namespace, label_selector(binding["labelSelector"]), ",".join(sorted(fields | name)))
        for namespace in sorted(set(namespaces)) or [""]
        for name in names or [set()]
    ]

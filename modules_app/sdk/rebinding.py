"""A hook's changes to its own `Kubernetes` and `Schedule` bindings, which take effect after a successful run."""

from collections.abc import Sequence

from modules_app.sdk.documents import frozen, given
from modules_app.sdk.selection import Fields, Labels, selectors
from project.common.trees import Tree


class Bindings:
    def __init__(self, config: Tree) -> None:
        self._kinds = {entry["name"]: kind for kind in ("kubernetes", "schedule") for entry in config.get(kind, ())}
        self.actions: list[Tree] = []

    def disable(self, name: str) -> None:
        self._kind_of(name)
        self.actions.append({"name": name, "action": "Disable"})

    def enable(self, name: str) -> None:
        self.update(name)

    def update(
        self,
        name: str,
        *,
        kind: str | None = None,
        api_version: str | None = None,
        names: Sequence[str] | None = None,
        namespaces: Sequence[str] | None = None,
        namespace_labels: Labels | None = None,
        labels: Labels | None = None,
        fields: Fields | None = None,
        jq_filter: str | None = None,
        crontab: str | None = None,
    ) -> None:
        """Enables the binding, with these options laid over the declared ones."""
        selected = selectors(
            names=names, namespaces=namespaces, namespace_labels=namespace_labels, labels=labels, fields=fields
        )
        changes = {
            "kubernetes": given(kind=kind, apiVersion=api_version, **selected, jqFilter=jq_filter),
            "schedule": given(crontab=crontab),
        }
        own = changes.pop(self._kind_of(name))
        if foreign := [key for other in changes.values() for key in other]:
            raise ValueError(f"`{name}` is a {self._kind_of(name)} binding, which has no `{foreign[0]}`.")
        self.actions.append({"name": name, "action": "Update", "fields": frozen(own)})

    def _kind_of(self, name: str) -> str:
        if name not in self._kinds:
            raise ValueError(f"This hook has no Kubernetes or Schedule binding named `{name}`.")
        return self._kinds[name]

"""One side of a change to a release, and the difference between two sets of manifests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from project.common.masking import Masker
from project.common.trees import Path, Tree
from project.operations.planning import ObjectChange, Plan
from releases_app.helm import manifests


@dataclass(frozen=True)
class Side:
    """A release before or after the change."""

    objects: Sequence[manifests.Rendered] = ()
    values: Tree = field(default_factory=dict)
    hooks: Sequence[Tree] = ()
    defaults: Sequence[Tree] = ()  # the chart's, which may hold a password too
    release: str = ""
    names: Sequence[str] = ()  # that are public, beside those of the objects
    supplied: Mapping[Path, str] = field(default_factory=dict)  # see `Masker.supplied`
    secrets: Sequence[str] = ()  # values that came from Secrets

    def teach(self, masker: Masker) -> Masker:
        hook_secrets = (str(hook.get("manifest") or "") for hook in self.hooks if hook.get("kind") == "Secret")
        objects = [*self.objects, *(item for text in hook_secrets for item in manifests.parse(text, ""))]
        masker.supplied |= self.supplied
        masker.learn_names(self.release, *self.names, *(item.namespace for item in objects))
        masker.learn_names(*(str(hook.get("name")) for hook in self.hooks))
        masker.learn_declared(self.secrets)
        return masker.learn_values(self.values, *self.defaults).learn_objects(item.body for item in objects)


def compare(before: Side, after: Side, masker: Masker, *, notes: Sequence[str] = ()) -> Plan:
    """Manifest against manifest, without a look at the cluster."""
    changes = manifests.changes(before.objects, after.objects, after.teach(before.teach(masker)))
    written = sum(change["action"] in ("create", "update") for change in changes)
    return Plan(
        changes=[ObjectChange(**change) for change in changes],
        unchanged=len({item.identity for item in after.objects}) - written,
        values_diff=manifests.diff(masker.values(before.values), masker.values(after.values)),
        notes=list(notes),
    )

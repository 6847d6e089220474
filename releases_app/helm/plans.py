"""What a change does to a release, as a preview shows it and an operation records it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from project.common.masking import Masker
from project.common.trees import Tree
from releases_app.helm import manifests
from releases_app.helm.records import Record

UNREPEATABLE = "The chart generates random or time-dependent fields. Their real values will differ from those shown."


@dataclass(frozen=True)
class Side:
    """A release before or after the change."""

    objects: Sequence[manifests.Rendered] = ()
    values: Tree = field(default_factory=dict)
    hooks: Sequence[Tree] = ()

    @classmethod
    def of(cls, record: Record | None) -> "Side":
        return cls(record.objects, record.values, record.hooks) if record else cls()

    def teach(self, masker: Masker) -> Masker:
        hook_secrets = (str(hook.get("manifest") or "") for hook in self.hooks if hook.get("kind") == "Secret")
        objects = [*self.objects, *(item for text in hook_secrets for item in manifests.parse(text, ""))]
        return masker.learn_values(self.values).learn_objects(item.body for item in objects)


def compare(
    before: Side, after: Side, masker: Masker, *, hooks: Sequence[Tree] = (), event: str = "", notes: Sequence[str] = ()
) -> Tree:
    """`event` is the kind of chart hook that this change fires: install, upgrade, rollback or delete."""
    replace(after, hooks=hooks).teach(before.teach(masker))
    changes = manifests.changes(before.objects, after.objects, masker)
    counts = Counter(change["action"] for change in changes)
    return {
        "summary": {
            **{action: counts[action] for action in ("create", "update", "delete", "keep")},
            "restart": sum(change["restarts"] for change in changes),
            "unchanged": len({item.identity for item in after.objects}) - counts["create"] - counts["update"],
        },
        "changes": changes,
        "values_diff": manifests.diff(masker.values(before.values), masker.values(after.values)),
        "hooks": [
            {"event": fired, "kind": str(hook.get("kind")), "name": str(hook.get("name"))}
            for fired in (f"pre-{event}", f"post-{event}")
            for hook in hooks
            if fired in (hook.get("events") or [])
        ],
        "notes": list(notes),
    }

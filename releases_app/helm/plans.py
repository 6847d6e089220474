"""What a change does to a release, as a preview shows it and an operation records it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from project.common.masking import Masker
from project.common.trees import Tree
from releases_app.helm import manifests
from releases_app.helm.records import Record

# Keys of a plan that are not shown: more inputs that it rests on, and notes for the later steps.
INPUTS, MEMO = "_inputs", "_memo"
UNREPEATABLE = "The chart generates random or time-dependent fields. Their real values will differ from those shown."


@dataclass(frozen=True)
class Side:
    """A release before or after the change."""

    objects: Sequence[manifests.Rendered] = ()
    values: Tree = field(default_factory=dict)
    hooks: Sequence[Tree] = ()
    defaults: Sequence[Tree] = ()  # the chart's, which may hold a password too
    release: str = ""

    @classmethod
    def of(cls, record: Record | None) -> "Side":
        if not record:
            return cls()
        return cls(record.objects, record.values, record.hooks, [record.defaults], record.header.name)

    def teach(self, masker: Masker) -> Masker:
        hook_secrets = (str(hook.get("manifest") or "") for hook in self.hooks if hook.get("kind") == "Secret")
        objects = [*self.objects, *(item for text in hook_secrets for item in manifests.parse(text, ""))]
        masker.learn_names(self.release, *(item.namespace for item in objects))
        masker.learn_names(*(str(hook.get("name")) for hook in self.hooks))
        return masker.learn_values(self.values, *self.defaults).learn_objects(item.body for item in objects)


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


def without_changes(objects: int, notes: Sequence[str]) -> Tree:
    """The plan of an operation that leaves every object of the release as it is."""
    summary = {**dict.fromkeys(("create", "update", "delete", "keep", "restart"), 0), "unchanged": objects}
    return {"summary": summary, "changes": [], "values_diff": "", "hooks": [], "notes": list(notes)}

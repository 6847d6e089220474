"""The entries of `spec.templates`, and the references to them."""

from project.common.trees import Tree
from releases_app.installations.desired.manifest import names, shape
from releases_app.installations.desired.manifest.checking import Node, Place, plain, quoted
from releases_app.installations.desired.manifest.macros import Macros, expand
from releases_app.installations.desired.manifest.model import ClaimTemplate, ServiceTemplate


class Catalogue:
    def __init__(self, templates: Node, registry: names.Registry) -> None:
        self._templates = templates
        self._registry = registry
        self._used: set[tuple[str, str]] = set()
        self._checked: set[tuple[Place, tuple[int, ...]]] = set()
        self._services: dict[str, tuple[Tree, Tree]] = {}  # one copy of metadata and spec for all that use it

    def references(self, owner: Node) -> Node:
        """The `templates` block of the defaults, a cluster, a shard, a replica or a host."""
        given = owner.part("templates")
        found = Node(given.place)
        for key, value in given.items():
            defined = self._templates[shape.REFERENCES[key]]
            for name in value if isinstance(value, list) else [value]:
                if name not in defined:
                    others = f"; it has {', '.join(map(quoted, list(defined)[:10]))}" if defined else ""
                    raise given.place_of(key).refusal(f"{quoted(name)} is not defined in {defined.place}{others}")
            found.take(key, given)
        old = found.pop("volumeClaimTemplate", None)
        if old and found.setdefault("dataVolumeClaimTemplate", old) != old:
            given.place_of("volumeClaimTemplate").warn("this has no effect beside dataVolumeClaimTemplate")
        return found

    def use(self, references: Node, key: str) -> Node:
        """Empty if there is no such reference."""
        return self.named(shape.REFERENCES[key], references[key]) if key in references else Node(references.place)

    def named(self, kind: str, name: str) -> Node:
        self._used.add((kind, name))
        entry: Node = self._templates[kind][name]
        return entry

    def check_metadata(self, template: Node, macros: Macros) -> None:
        """Once it is known what its macros stand for. Only their lengths can matter, so most hosts need no check."""
        case = (template.place, tuple(map(len, macros.values())))
        if case not in self._checked:
            self._checked.add(case)
            metadata = template.part("metadata")
            names.labels(metadata.part("labels"), metadata.place_of("labels"), macros)
            names.annotations(metadata.part("annotations"), metadata.place_of("annotations"), macros)

    def use_mounted_claims(self, pod_template: Node, macros: Macros) -> None:
        spec = pod_template.part("spec")
        for container in (*spec.get("containers", []), *spec.get("initContainers", [])):
            for mount in container.get("volumeMounts", []):
                if mount["name"] in self._templates["volumeClaimTemplates"]:
                    self.check_metadata(self.named("volumeClaimTemplates", mount["name"]), macros)

    def service(self, template: Node, pattern: str, macros: Macros, owner: str, place: Place) -> ServiceTemplate:
        if "generateName" in template:
            pattern, place = template["generateName"], template.place_of("generateName")
        self.check_metadata(template, macros)
        name = self._registry.take("Service", expand(pattern, macros), owner, place)
        key = template.get("name", "")
        if key not in self._services:
            self._services[key] = plain(template.part("metadata")), plain(template.part("spec"))
        return ServiceTemplate(name, *self._services[key])

    def claims(self, defaults: Node) -> dict[str, ClaimTemplate]:
        return {name: _claim(entry, defaults) for name, entry in self._templates["volumeClaimTemplates"].items()}

    def warn_of_unused(self) -> None:
        for kind, entries in self._templates.items():
            for name, entry in entries.items():
                if (kind, name) in self._used:
                    continue
                if kind == "volumeClaimTemplates":
                    entry.place.warn(
                        f"the claim template {quoted(name)} is never used, so it gives no durable storage; "
                        "name it as a dataVolumeClaimTemplate, or mount it in a pod template"
                    )
                elif not entry.place.template:  # a shared template may well offer more than one installation needs
                    entry.place.warn(f"the template {quoted(name)} is never used")


def _claim(entry: Node, defaults: Node) -> ClaimTemplate:
    spec = plain(entry.part("spec"))
    storage = {**defaults, **entry}
    if spec.pop("provisioner", None):
        entry["spec"].place_of("provisioner").warn("this has no effect: it belongs beside spec, not inside it")
    if misplaced := spec.pop("reclaimPolicy", None):
        fate = "the volumes are kept all the same" if misplaced == "Retain" else "here it has no effect"
        entry["spec"].place_of("reclaimPolicy").warn(f"this belongs beside spec, not inside it; {fate}")
    return ClaimTemplate(
        name=entry["name"],
        metadata=plain(entry.part("metadata")),
        spec=spec,
        is_ours_to_create=storage.get("provisioner") == "Operator",
        is_retained="Retain" in (misplaced, storage.get("reclaimPolicy")),
    )

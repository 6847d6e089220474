"""Picks the ClickHouseInstallationTemplates that apply to an installation, and merges them with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from project.common.trees import Tree, at, mapping_at
from releases_app.installations.desired.manifest import shape
from releases_app.installations.desired.manifest.checking import Node, Place, require

MAX_TEMPLATES = 100

Key = tuple[str, str]  # namespace and name


def applying_to(own: Node, templates: Sequence[Tree]) -> list[tuple[Key, Node]]:
    """Only these are checked, so that a broken template fails nothing but the installations that use it."""
    known = {(str(at(each, "metadata", "namespace")), str(at(each, "metadata", "name"))): each for each in templates}
    labels = own.part("metadata", "labels")
    keys = [key for key in sorted(known) if is_automatic(known[key]) and selects(known[key], labels)]
    for namespace, name in keys:
        if namespace != own.place.namespace:
            (own.place / "spec").warn(f"the template {namespace}/{name} applies itself from another namespace")
    keys += _requested(own.part("spec"), known, labels)
    if own.part("spec", "templating").get("policy") == "auto" or own.part("spec", "templating", "chiSelector"):
        own.part("spec").place_of("templating").warn("this has an effect only in a ClickHouseInstallationTemplate")
    return [(key, checked_template(known[key], replace(own.place, template="/".join(key)))) for key in keys]


def checked_template(template: Tree, place: Place) -> Node:
    layer = shape.RESOURCE(template, place)
    if layer.part("spec").get("useTemplates"):
        layer["spec"].place_of("useTemplates").warn("this has no effect: a template cannot bring in others")
    return layer


def _requested(spec: Node, known: dict[Key, Tree], labels: Node) -> Iterator[Key]:
    if len(spec.get("useTemplates", [])) > MAX_TEMPLATES:
        raise spec.place_of("useTemplates").refusal(f"at most {MAX_TEMPLATES} templates can be used")
    for reference in spec.get("useTemplates", []):
        require(reference, "name")
        key = (reference.get("namespace", spec.place.namespace), reference["name"])
        if key not in known:
            raise reference.place.refusal(f"there is no ClickHouseInstallationTemplate {'/'.join(key)}")
        if selects(known[key], labels):
            yield key
        else:
            reference.place.warn(f"{'/'.join(key)} is left out: its chiSelector does not match this installation")


def is_automatic(template: Tree) -> bool:
    return str(at(template, "spec", "templating", "policy")).strip().lower() == "auto"


def selects(template: Tree, labels: Tree) -> bool:
    selector = mapping_at(template, "spec", "templating", "chiSelector")
    return all(labels.get(key) == (value or "") for key, value in selector.items())


def merged(layers: Sequence[Node]) -> Node:
    """The installation itself is the last layer."""
    specs = [layer.part("spec") for layer in layers]
    result = overlaid(layers)
    result["spec"] = spec = overlaid(specs)
    spec["configuration"] = _configuration([each["configuration"] for each in specs if "configuration" in each], spec)
    spec["templates"] = _templates([each.part("templates") for each in specs])
    listed = [name for each in specs for name in each.part("defaults", "templates").get("serviceTemplates", [])]
    if listed:
        spec["defaults"]["templates"]["serviceTemplates"] = list(dict.fromkeys(listed))
    return result


def overlaid(nodes: Sequence[Node]) -> Node:
    """Later ones win. Mappings merge; anything else replaces."""
    result = Node(nodes[-1].place)
    for node in nodes:
        for key, value in node.items():
            below = result.get(key)
            result.take(key, node)
            if isinstance(value, Node):
                result[key] = overlaid([below, value] if isinstance(below, Node) else [value])
    return result


def _configuration(blocks: Sequence[Node], spec: Node) -> Node:
    result = spec.part("configuration")
    for section in shape.SECTIONS:
        result[section] = _earliest_wins([block.part(section) for block in blocks], result.place / section)
    result["clusters"] = blocks[-1].get("clusters", []) if blocks else []
    for block in blocks[:-1]:
        if block.get("clusters") and not result["clusters"]:
            block.place_of("clusters").warn(f"these are left out, because {blocks[-1].place} comes later and has none")
    if nodes := [node for block in blocks for node in block.part("zookeeper").get("nodes", [])]:
        distinct: dict[Any, Node] = {}
        for node in nodes:
            distinct.setdefault((node.get("host"), node.get("port", 2181)), node)
        result["zookeeper"]["nodes"] = list(distinct.values())
    return result


def _earliest_wins(sections: Sequence[Node], place: Place) -> Node:
    """Unlike the rest of the spec. Running installations have these values, so the rule stays."""
    result = Node(place)
    for section in sections:
        for key, value in section.items():
            if key not in result:
                result.take(key, section)
            elif result[key] != value:
                winner = result.place_of(key).template
                section.place_of(key).warn(f"this has no effect: the template {winner} sets it first, and so wins")
    return result


def _templates(blocks: Sequence[Node]) -> Node:
    """Each list becomes a mapping by name."""
    result = Node(blocks[-1].place)
    for kind in dict.fromkeys(shape.REFERENCES.values()):
        result[kind] = entries = Node(result.place / kind)
        for entry in (entry for block in blocks for entry in block.get(kind, [])):
            require(entry, "name")
            earlier = entries.get(entry["name"])
            if earlier and earlier.place.template == entry.place.template and earlier.place != entry.place:
                entry.place.warn(f"this is merged into {earlier.place}, which has the same name")
            entries[entry["name"]] = _filled_in(earlier, entry, entry.place)
    return result


def _filled_in(earlier: Any, later: Any, place: Place, key: str = "") -> Any:
    """As in running installations, a later entry only adds to an earlier one, and lists pair by position."""
    if earlier is None or earlier == "":
        return earlier if later is None else later
    if later is None:
        return earlier
    if isinstance(earlier, dict) and isinstance(later, dict):
        result = Node(earlier.place if isinstance(earlier, Node) else place)
        for name in {**earlier, **later}:
            here = later.place_of(name) if isinstance(later, Node) else place / name
            result[name] = _filled_in(earlier.get(name), later.get(name), here, name)
            result.origins[name] = earlier.place_of(name) if isinstance(earlier, Node) and name in earlier else here
        return result
    if isinstance(earlier, list) and isinstance(later, list):
        if key == "env":
            return earlier + later
        return [_filled_in(*pair, place / index) for index, pair in enumerate(zip_longest(earlier, later))]
    if key == "reclaimPolicy" and later == "Retain":  # whoever asks for the data to be kept is heard
        return later
    if earlier != later:
        place.warn("this has no effect: an earlier template of the same name sets it, and so wins")
    return earlier

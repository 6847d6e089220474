"""From a ClickHouseInstallation and the templates in reach to an `Installation`."""

from collections.abc import Sequence

from project.common.trees import Tree, require_portable
from releases_app.installations.desired.manifest import layers, macros, names, policy, settings, shape
from releases_app.installations.desired.manifest.catalogue import Catalogue
from releases_app.installations.desired.manifest.checking import Node, Place, require
from releases_app.installations.desired.manifest.clusters import Builder
from releases_app.installations.desired.manifest.macros import Macros, expand
from releases_app.installations.desired.manifest.model import LAST_APPLIED, SERVICE_NAME, Installation, ServiceTemplate


def normalise(resource: Tree, templates: Sequence[Tree]) -> Installation:
    """`templates` are all that are in reach. Raises `Invalid` with the path of the field at fault."""
    metadata = _identity(resource)
    name, root = metadata["name"], Place(metadata.get("namespace", "default"))
    own = shape.RESOURCE(resource, root)
    used = layers.applying_to(own, templates)
    merged = layers.merged([*(layer for _, layer in used), own])
    spec = merged["spec"]
    configuration, defaults = spec["configuration"], spec.part("defaults")

    own_macros = macros.of_installation(root.namespace, name)
    registry = names.Registry()
    for pattern in ("chi-{chi}-common-configd", "chi-{chi}-common-usersd"):
        registry.take("ConfigMap", expand(pattern, own_macros), "the installation", metadata.place_of("name"))
    catalogue = Catalogue(spec["templates"], registry)
    services = _services(catalogue, defaults, own_macros)
    clusters = Builder(name, spec, catalogue, registry).clusters(own_macros)
    # The default Service gives way to one that a template names like it, as in PostHog's chart.
    if not services and not registry.has("Service", expand(SERVICE_NAME, own_macros)):
        services = (_service(catalogue, Node(Place() / "metadata" / "name"), own_macros),)
    claims = catalogue.claims(defaults.part("storageManagement"))
    rollout = policy.policy_of(policy.block_of(spec))
    for section in shape.SECTIONS:
        settings.check_macros(section, configuration[section], own_macros if section in rollout.macro_sections else {})
    catalogue.warn_of_unused()
    return Installation(
        namespace=root.namespace,
        name=name,
        uid=metadata.get("uid", ""),
        labels=dict(merged.part("metadata", "labels")),
        annotations={key: note for key, note in merged.part("metadata", "annotations").items() if key != LAST_APPLIED},
        clusters=clusters,
        services=services,
        claim_templates=claims,
        settings=dict(configuration["settings"]),
        files=dict(configuration["files"]),
        users=dict(configuration["users"]),
        profiles=dict(configuration["profiles"]),
        quotas=dict(configuration["quotas"]),
        uses_fqdn=defaults.get("replicasUseFQDN", False),
        ddl_profile=defaults.part("distributedDDL").get("profile", ""),
        macros=own_macros,
        policy=rollout,
        is_stopped=spec.get("stop", False),
        is_suspended=spec.get("suspend", False),
        troubleshoots=spec.get("troubleshoot", False),
        wants_restart="restart" in spec,
        task_id=spec.get("taskID", ""),
        used_templates=tuple(dict.fromkeys(key for key, _ in used)),
        warnings=tuple(root.warnings),
    )


def check_template(template: Tree) -> tuple[str, ...]:
    """The warnings about a template by itself. Its references may be to what an installation defines."""
    metadata = _identity(template)
    namespace = metadata.get("namespace", "default")
    root = Place(namespace, f"{namespace}/{metadata['name']}")
    layers.merged([layers.checked_template(template, root)])
    return tuple(root.warnings)


def _identity(resource: Tree) -> Node:
    require_portable(resource, "The manifest")
    metadata = shape.OBJECT_METADATA(resource.get("metadata") or {}, Place() / "metadata")
    require(metadata, "name")
    return metadata


def _services(catalogue: Catalogue, defaults: Node, own: Macros) -> tuple[ServiceTemplate, ...]:
    references = catalogue.references(defaults)
    listed = filter(None, [references.get("serviceTemplate"), *references.get("serviceTemplates", [])])
    templates = [catalogue.named("serviceTemplates", name) for name in dict.fromkeys(listed)]
    return tuple(_service(catalogue, template, own) for template in templates)


def _service(catalogue: Catalogue, template: Node, own: Macros) -> ServiceTemplate:
    return catalogue.service(template, SERVICE_NAME, own, "the installation", template.place)

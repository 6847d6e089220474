"""What to hide in a host's objects, events and logs: the secrets of its manifest, its templates and its Secrets."""

from collections.abc import Sequence
from contextlib import suppress

from project.common.errors import Invalid
from project.common.masking import Masker
from project.common.trees import Tree, mappings_at
from project.kube.client import KubeClient
from project.operations import shown_logs
from project.operations.models import Operation
from project.storage import keys
from releases_app.helm.manifests import Rendered
from releases_app.hosts import masking, resources
from releases_app.hosts.manifest import normalising, secrets
from releases_app.hosts.models import Installation
from releases_app.inspection import secrecy


def masker_for(client: KubeClient, installation: Installation, objects: Sequence[Tree]) -> Masker:
    """It fails where the templates cannot be read, rather than show what may be a secret."""
    client = client.unrestricted  # a secret from another namespace must be masked too
    templates = resources.templates(client)
    masker = masking.teach(keys.new_masker().learn_objects(objects), installation.manifest, *templates)
    # Until a rollout reaches it, a host has the secrets of an earlier manifest.
    for each in objects:
        masking.obj(masker, each)
    pods = [each for each in objects if each["kind"] == "Pod"]
    for container in (each for pod in pods for each in mappings_at(pod, "spec", "containers")):
        masker.learn_values([entry for entry in mappings_at(container, "env") if "value" in entry])
    secrecy.learn_live(masker, client, _named_secrets(installation, templates), pods)
    return masker


def _teach_for(operation: Operation, masker: Masker) -> None:
    namespace, _, name = operation.target.partition(":")[2].partition("/")
    masking.teach(
        masker, *Installation.objects.filter(namespace=namespace, name=name).values_list("manifest", flat=True)
    )


shown_logs.register(shown_logs.Subject(_teach_for), "installation")


def _named_secrets(installation: Installation, templates: Sequence[Tree]) -> list[Rendered]:
    """Also those that no pod mounts, such as a user's `k8s_secret_password`."""
    with suppress(Invalid):
        named = secrets.named_by(normalising.normalise(installation.manifest, templates))
        return [Rendered({"kind": "Secret", "metadata": {"name": key.name}}, key.namespace, "") for key in named]
    return []

"""What the cluster should be told about the webhooks, as far as that is known yet."""

from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from modules_app.hooks.config import MUTATING, ON_STARTUP
from modules_app.models import ShellFolder
from modules_app.runner import registry, scripts
from modules_app.webhooks import calls, catalog, reviews
from modules_app.webhooks.catalog import ADMISSION_PORT, CONVERSION_PORT, Webhook
from modules_app.webhooks.models import Announcement
from project.common.trees import Tree
from project.live.notices import Condition


@dataclass(frozen=True)
class DesiredWebhook:
    hooks: list[str]
    body: Tree | None  # None while it could not be answered: what the cluster has then stays as it is


@dataclass
class Desired:
    unknown_hooks: set[str]  # on disk, but they have never said what they want
    admission: dict[tuple[str, str], DesiredWebhook] = field(default_factory=dict)  # by family and name
    conversions: dict[str, DesiredWebhook] = field(default_factory=dict)  # by the CRD's name
    conditions: list[Condition] = field(default_factory=list)

    @property
    def is_waiting(self) -> bool:
        return any(wish.body is None for wish in (*self.admission.values(), *self.conversions.values()))


def current() -> Desired:
    on_disk, known = scripts.on_disk(ShellFolder()).keys(), catalog.load()
    found = Desired(on_disk - {hook.name for hook in known.hooks if hook.config})
    has_started = on_disk <= {hook.name for hook in known.hooks} and not registry.bound_to(ShellFolder(), ON_STARTUP)
    served: dict[str, Tree] = dict(Announcement.objects.values_list("port", "client_config")) if has_started else {}

    def client_config(port: str, path: str, webhooks: list[Webhook]) -> Tree | None:
        if not (base := served.get(port)) or any(map(calls.unlisted, webhooks)):
            return None
        if "url" in base:
            return base | {"url": base["url"] + path}
        return base | {"service": base["service"] | {"path": base["service"].get("path", "") + path}}

    for path, webhook in known.admission.items():
        reached = client_config(ADMISSION_PORT, path, [webhook])
        found.admission[webhook.family, webhook.name] = DesiredWebhook(
            [webhook.hook.name], reached and _entry(webhook, reached)
        )
    for crd, steps in known.conversions.items():
        reached = client_config(CONVERSION_PORT, f"/{crd}", [step.webhook for step in steps])
        hooks = sorted({step.webhook.hook.name for step in steps})
        called = {"clientConfig": reached, "conversionReviewVersions": reviews.VERSIONS}
        found.conversions[crd] = DesiredWebhook(hooks, reached and {"strategy": "Webhook", "webhook": called})
    for left_out, other in known.clashes:
        detail = f"{other.name} of {other.hook.name} has the same name or path. Rename one of them."
        found.conditions.append(Condition(f"The webhook {left_out.name} of {left_out.hook.name} is left out", detail))
    return found


def pruned(value: Any) -> Any:
    """The API server leaves out some empty fields and adds others."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := pruned(item)) not in (None, [], {})}
    return [pruned(item) for item in value] if isinstance(value, list) else value


def _entry(webhook: Webhook, client_config: Tree) -> Tree:
    """With the API server's defaults, so that it can be compared with what that returns."""
    binding = webhook.binding
    same = ("name", "rules", "matchConditions", "sideEffects", "timeoutSeconds")
    entry: Tree = pruned(
        {
            **{key: binding[key] for key in same},
            "failurePolicy": binding["failurePolicy"] or settings.WEBHOOK_FAILURE_POLICY,
            "clientConfig": client_config,
            "objectSelector": binding["labelSelector"],
            "namespaceSelector": binding["namespace"]["labelSelector"],
            "matchPolicy": "Equivalent",
            "admissionReviewVersions": reviews.VERSIONS,
            "reinvocationPolicy": "Never" if webhook.family == MUTATING else None,
        }
    )
    return entry

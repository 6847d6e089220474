"""One run of Helm for both the plan and the change, where a step does both.

Helm 4 hands its post-renderer all that it has rendered before it writes anything. It waits there while the plan is made
and cleared, and is stopped there if that ends the step. A chart of which a dry run could tell more gets a dry run.
"""

import base64
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from project.common.errors import Invalid
from project.common.masking import Masker
from releases_app.helm import manifests, records
from releases_app.helm.commands import Helm, Rendering, Signature
from releases_app.helm.failures import HelmFailed
from releases_app.helm.postrender import last_newlines
from releases_app.helm.postrender.relay import Paused
from releases_app.plans import locks, rendering
from releases_app.plans.intents import Deploy
from releases_app.plans.memo import HelmRun

# The rest is left for the chart's notes, which a post-renderer does not see.
_ROOM_IN_A_RECORD = records.MAX_SECRET_BYTES // 2


class SingleRun(ExitStack):
    """`applier.apply` lets the run go on. If it has not by the end of the block, the run is stopped."""

    def __init__(self, run: HelmRun, signature: Callable[[], Signature]) -> None:
        super().__init__()
        self._run, self._signature = run, signature

    def output(self, intent: Deploy, helm: Helm, masker: Masker) -> rendering.Output:
        raw = self._started(intent, helm, masker) if _is_worth_starting(intent, helm) else None
        return rendering.output(intent, helm, masker, raw)

    def _started(self, intent: Deploy, helm: Helm, masker: Masker) -> Rendering | None:
        flags = rendering.flags_for(intent, rendering.is_server_side(intent, helm))
        with ExitStack() as attempt, suppress(HelmFailed, Invalid):  # a dry run names the cause better
            deployment = attempt.enter_context(rendering.deployment(intent, masker))
            signature = locks.stamped(self._run, intent.history, self._signature())
            paused = attempt.enter_context(helm.start(replace(deployment, flags=flags), signature))
            attempt.callback(self._note_if_unused, paused)
            if _tells_all(intent, helm, paused.manifest):
                self.push(attempt.pop_all())
                return Rendering(paused.manifest, needs_openapi_check=False, paused=paused)
        return None

    def _note_if_unused(self, paused: Paused) -> None:
        if not paused.has_gone_on:
            self._run.log("That run of Helm was only used for its rendering, and has changed nothing.")


def _is_worth_starting(intent: Deploy, helm: Helm) -> bool:
    """A chart is rendered for the CRDs that it brings, and Helm alone knows which of its hooks count."""
    if helm.major != 4 or intent.coming_crds or intent.chart.mentions(manifests.HOOK.encode()):
        return False
    brings_crds = any(name.startswith("charts/") or not intent.is_module for name in intent.chart.crd_files)
    return not brings_crds and helm.skips_openapi_check()


def _tells_all(intent: Deploy, helm: Helm, manifest: str) -> bool:
    """Whether the checks pass that Helm makes between the post-renderer and its first write."""
    objects = manifests.parse(manifest, intent.release.namespace)
    if not objects or any(item.is_hook for item in objects):
        return False
    if last_newlines.may_be_lost(manifest, (item.listed_in or item.body for item in objects)):
        return False
    files = [base64.b64encode(content).decode() for content in intent.chart.files.values()]
    if records.stored_size({"manifest": manifest, "config": intent.values, "files": files}) > _ROOM_IN_A_RECORD:
        return False
    return rendering.passes_helms_checks(intent, helm, manifest)

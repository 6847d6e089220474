"""The operation that gives a recorded run's inputs to the hook now on disk, and applies none of its outputs."""

from contextlib import suppress
from dataclasses import replace

from django.conf import settings
from django.urls import reverse

from modules_app.hooks.responses import VARIABLES as RESPONSE_VARIABLES
from modules_app.models import Hook, HookRun, Module, Owner, Scope, owner_of
from modules_app.models.sources import stored_path
from modules_app.runner import effects, records, registry, scripts
from modules_app.runner.invocation import Invocation
from modules_app.runner.records import Trigger
from modules_app.values.patches import json_stream
from project.accounts.roles import ALL_NAMESPACES, Actor, Role
from project.common.errors import Conflict, NotFound, Problem
from project.common.targets import Target
from project.common.trees import changed_paths
from project.operations import kinds, rights
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation
from project.operations.planning import Plan
from project.operations.run import Run
from project.operations.stored import Memo, Request

WARNING = (
    "The script itself runs again, with Quarterdeck's credentials. Whatever it does on its own, such as calling "
    "kubectl, happens for real. Only the patches, Kubernetes operations and metrics that it writes are not applied."
)
# Nobody can tell where a script writes, so every freeze and approval rule of the cluster covers a replay.
REACH = [ALL_NAMESPACES]


class ReplayMemo(Memo):
    started: bool = False


class ReplayRequest(Request):
    run: int  # the id of the recorded one


def request(actor: Actor, record: HookRun) -> Operation:
    actor.require(Role.OPERATOR, "replay a hook run")
    _on_disk(record)
    return operations.submit(
        KIND,
        target=Target.parse(record.owner),
        title=f"Replay {record.hook}",
        lanes={f"replay:{record.owner}": EXCLUSIVE},
        request=ReplayRequest(run=record.id),
        cause=f"A replay of hook run {record.id}.",
        actor=actor,
        plan=Plan(unknowns=[WARNING], also_touches=REACH),
    )


def why_not(actor: Actor, record: HookRun) -> str:
    """Why a request would be refused, or empty."""
    try:
        _on_disk(record)
    except Conflict as refusal:
        return str(refusal)
    return rights.why_refused(actor, KIND, record.owner, REACH)


def _on_disk(record: HookRun) -> tuple[Owner, Hook]:
    if not record.inputs:
        raise Conflict(f"Its inputs were over {records.MAX_KEPT_BYTES >> 20} MiB and were not kept.")
    owner = owner_of(record.owner)
    is_gone = not owner or (isinstance(owner, Module) and not owner.path)
    files = scripts.on_disk(owner) if owner and not is_gone else {}
    executable = "" if record.hook in files else next((it for it in files if record.hook.startswith(f"{it}:")), "")
    if not owner or not (path := files.get(executable or record.hook)):
        raise Conflict(f"{record.hook} is no longer on disk.")
    hook = owner.hooks.filter(name=record.hook).first() or registry.unsaved(owner, record.hook, path)
    hook.path, hook.executable = stored_path(path), executable
    if not hook.may_run:
        raise Conflict(f"{record.hook} is not among the hooks that may run while observing.")
    return owner, hook


def _replay(run: Run[ReplayRequest, ReplayMemo]) -> kinds.Outcome:
    if run.memo.started:
        raise Conflict("The replay was interrupted. Its script may have had effects, so it is not run again unasked.")
    if not (original := HookRun.objects.filter(id=run.request.run).first()):
        raise NotFound("The run is no longer kept.")
    owner, hook = _on_disk(original)
    context = original.inputs["context"]
    trigger = Trigger("replay", context, original.trigger, queue="", secret_bindings=original.secret_bindings)
    invocation = Invocation(hook, trigger, original.inputs, run.masker.learn_secrets(original.secrets))
    invocation.record.replay_of = original.id
    run.memo.started = True
    run.remember()
    # A hook that fails is what a replay is there to show, so the operation has still done its job.
    with suppress(Problem), invocation.recorded(run.writing, run.operation):
        responses = [RESPONSE_VARIABLES[kind] for kind in {context[0].get("type")} if kind in RESPONSE_VARIABLES]
        written = invocation.call(run, settings.HOOK_TIMEOUT, run.log, responses).checked()
        for variable in responses:
            invocation.note(response=next(json_stream(written[variable], f"The response of {hook.name}"), None))
        outputs = invocation.read_outputs(owner.key)
        if isinstance(owner, Scope):
            values, config = (original.inputs[name][owner.key] for name in ("values", "config_values"))
            # The recorded values hold their layers and defaults already.
            then = replace(owner.layers, files=[{"source": "", "values": values}], config={}, patches=[])
            replace(then, config=config).with_config_patch(outputs.config, f"The config patch of {hook.name}")
            after = effects.patched(invocation, then, replace(outputs, config=[]))
            invocation.record.changed = list(changed_paths(then.document, after.document))[:1000]
    run.memo.started = False
    return kinds.Done(f"The hook {invocation.record.state}, as run {invocation.record.id}. Nothing was applied.")


KIND = kinds.register(
    kinds.Kind(
        "hook.replay",
        steps=(kinds.StepKind("run", "Run the hook without applying", _replay, timeout=settings.HOOK_TIMEOUT + 60),),
        request=ReplayRequest,
        memo=ReplayMemo,
        page=lambda operation: reverse("hook-run", args=[ReplayRequest.read(operation.request).run]),
        attempts=1,
        works_while_observing=True,
        on_settled=lambda operation: records.mark_abandoned(operation.id),
    )
)

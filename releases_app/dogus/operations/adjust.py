"""Changes that keep a dogu's version: support mode, stopping and starting, and a larger volume."""

from functools import partial

from django.conf import settings

from project.common.errors import Conflict
from project.common.trees import at, mappings_at, merge
from project.operations import losses
from project.operations.kinds import Done, Outcome, Skipped, Wait
from releases_app.dogus import image
from releases_app.dogus.desired import objects, support
from releases_app.dogus.observed import configuration, live_objects, records, resources
from releases_app.dogus.operations.attempt import FIRST_STEP, Attempt, register, step
from releases_app.dogus.plan import actions, plans, reverts

LOOK_SECONDS = 2


def _resolve(attempt: Attempt) -> Outcome:
    seen = attempt.observe()
    edit = None if attempt.run.memo.edition else attempt.run.request.edit
    if not (current := seen.specs.get(attempt.name)) or (edit is None and not attempt.is_about(current)):
        return attempt.obsolete()
    if edit is None:
        attempt.serve(spec := current)
    else:
        spec = resources.edited(attempt.client, attempt.namespace, attempt.name, current, edit)
    attempt.run.record_plan(plan := reverts.adjustment(current, spec, seen))
    if question := losses.question(attempt.run, plan.losses):
        return question  # before a person's edit is saved, so that a cancel leaves the dogu as it was
    if edit is not None:
        spec = attempt.save(current, spec, partial(plans.inputs, seen, spec.name, None))
    if spec.paused:
        if plan.notes[0].startswith(actions.NOT_APPLIED):
            raise Conflict(plan.notes[0])
        return Done(" ".join(plan.all_notes), ("mode", "volume"))
    size = (actions.larger_volume_if_valid if spec.support_mode else actions.larger_volume)(spec, seen)
    attempt.run.memo.size = size or attempt.run.memo.size  # an earlier attempt may have asked for it in vain
    return Done(" ".join(plan.all_notes))


def _set_mode(attempt: Attempt) -> Outcome:
    client, spec, record = attempt.client, attempt.spec, attempt.record()
    live = client.get(address := live_objects.path(live_objects.DEPLOYMENT, spec.namespace, spec.name))
    containers = present = support.containers(live)
    attempt.run.check()
    if spec.support_mode and not support.is_on(live):
        record = records.note(client, record, normal=present)
        containers = support.idling(present)
    elif support.is_on(live) and not spec.support_mode:
        containers = mappings_at(record.progress, "normal")
        if not containers and (running := record.applied or record.installed):  # Cloudogu's operator turned it on
            facts = image.facts_from_cluster(client, spec.resource, running)
            platform = configuration.platform(client, spec.namespace, live)
            deployment = objects.desired(spec.resource, running, facts, platform=platform)[-1]
            live_objects.put(client, spec, deployment)
            return Done("The Deployment is made anew from the descriptor.")
    replicas = 0 if spec.stopped else live["spec"]["replicas"] or 1
    if (containers, replicas) == (present, live["spec"]["replicas"]):
        return Skipped("It is as it should be.")
    attempt.run.check()
    client.replace(
        address, merge(live, {"spec": {"replicas": replicas, "template": {"spec": {"containers": containers}}}})
    )
    if not spec.support_mode:
        records.note(client, record, normal=None)
    return Done("Stopped." if spec.stopped else "In support mode." if spec.support_mode else "Started.")


def _grow_volume(attempt: Attempt) -> Outcome:
    run, address = attempt.run, live_objects.path(live_objects.CLAIM, attempt.namespace, attempt.name)
    if not (size := run.memo.size):
        return Skipped("It keeps its size.")
    if attempt.spec.support_mode:
        raise Conflict(f"Applied in part: support mode is on, and the data volume grows to {size} once it is off.")
    run.check()
    claim = attempt.client.patch(address, {"spec": {"resources": {"requests": {"storage": size}}}})
    capacity = str(at(claim, "status", "capacity", "storage") or 0)
    if objects.size_in_bytes(capacity) >= objects.size_in_bytes(size):
        return Done(f"It has {capacity}.")
    if run.step.waited > settings.GATE_TIMEOUT:
        raise Conflict(actions.growth(claim) or f"The data volume has not grown to {size}: it is not bound.")
    return Wait(f"Waiting for the storage to grow from {capacity} to {size}.", LOOK_SECONDS)


KIND = register(
    actions.ADJUST,
    (
        step(FIRST_STEP, "Compare the dogu with its resource", _resolve),
        step("mode", "Stop, start or switch support mode", _set_mode),
        step("volume", "Grow the data volume", _grow_volume),
    ),
    ("Adjusting", "ErrAdjusting"),
)

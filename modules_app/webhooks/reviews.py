"""From an AdmissionReview or a ConversionReview to its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from modules_app.hooks import responses
from modules_app.hooks.config import MUTATING
from modules_app.values.patches import json_stream
from modules_app.webhooks import calls, catalog
from modules_app.webhooks.calls import Deadline, NoAnswer
from modules_app.webhooks.catalog import ADMISSION_PORT, Step, Webhook
from project.common.errors import BadRequest, Invalid, NotFound, Problem
from project.common.trees import Tree

CONVERSION_SECONDS = 30  # fixed in the API server
VERSIONS = ["v1", "v1beta1"]


@dataclass(frozen=True)
class Route:
    name: str
    seconds: float
    group: str
    kind: str
    respond: Callable[[Tree, Deadline], Tree]

    def answer(self, body: bytes, deadline: Deadline) -> Tree:
        review = self._parse(body)
        response = {"uid": review["request"]["uid"], **self.respond(review, deadline)}
        return {"apiVersion": review["apiVersion"], "kind": self.kind, "response": response}

    def _parse(self, body: bytes) -> Tree:
        try:
            documents = list(json_stream(body, "The request"))
        except Invalid as problem:
            raise BadRequest(str(problem)) from None
        review: Tree = documents[0] if len(documents) == 1 and isinstance(documents[0], dict) else {}
        if review.get("kind") != self.kind or review.get("apiVersion") not in [f"{self.group}/{v}" for v in VERSIONS]:
            raise BadRequest(f"The request must be one {self.kind} of {self.group}/v1.")
        if not isinstance(request := review.get("request"), dict) or not isinstance(request.get("uid"), str):
            raise BadRequest(f"The {self.kind} has no `request.uid`.")
        if not isinstance(request.get("objects") or [], list):
            raise BadRequest("`request.objects` must be a list.")
        return review


def route(port: str, path: str) -> Route:
    known = catalog.load()
    if port == ADMISSION_PORT:
        if webhook := known.admission.get(path):
            seconds = webhook.binding["timeoutSeconds"]
            return Route(webhook.name, seconds, "admission.k8s.io", "AdmissionReview", partial(_admit, webhook))
    elif steps := known.conversions.get(crd := path.removeprefix("/")):
        return Route(crd, CONVERSION_SECONDS, "apiextensions.k8s.io", "ConversionReview", partial(_convert, steps))
    raise NotFound(f"No hook of Quarterdeck answers at {path[:300]}.")


def _admit(webhook: Webhook, review: Tree, deadline: Deadline) -> Tree:
    request = review["request"]
    is_dry_run = bool(request.get("dryRun"))
    interpret = partial(responses.admission, hook=webhook.hook.name, may_patch=webhook.family == MUTATING)
    summary = f"{webhook.name}: {_subject(request)}{' (dry run)' if is_dry_run else ''}"
    try:
        return calls.call(webhook, {"review": review}, summary, deadline, interpret, is_dry_run=is_dry_run)
    except NoAnswer:
        raise
    except Problem as problem:
        return {"allowed": False, "status": {"code": 500, "message": str(problem)}}


def _subject(request: Tree) -> str:
    kind = request["kind"].get("kind") if isinstance(request.get("kind"), dict) else ""
    name = "/".join(str(request[part]) for part in ("namespace", "name") if request.get(part))
    return " ".join(str(word) for word in (request.get("operation"), kind, name) if word)


def _convert(steps: list[Step], review: Tree, deadline: Deadline) -> Tree:
    """A list may mix stored versions. Each takes its own way, and the order is kept."""
    objects, target = list(review["request"].get("objects") or []), review["request"].get("desiredAPIVersion")
    versions = [each.get("apiVersion") if isinstance(each, dict) else None for each in objects]
    if not all(isinstance(version, str) for version in (target, *versions)):
        raise BadRequest("The ConversionReview needs a `desiredAPIVersion`, and an `apiVersion` in each object.")
    try:
        for source in dict.fromkeys(str(version) for version in versions if version != target):
            places = [index for index, version in enumerate(versions) if version == source]
            if not (way := catalog.chain(steps, source, target)):
                raise Invalid(f"No hook, and no chain of hooks, converts {source} to {target}.")
            converted = _follow(way, review, [objects[index] for index in places], deadline)
            for index, each in zip(places, converted, strict=True):
                objects[index] = each
    except Problem as problem:
        return {"result": {"status": "Failure", "message": str(problem)}}
    return {"result": {"status": "Success"}, "convertedObjects": objects}


def _follow(way: list[Step], review: Tree, objects: list[Tree], deadline: Deadline) -> list[Tree]:
    target, count = review["request"]["desiredAPIVersion"], len(objects)

    def has_arrived(converted: list[Tree]) -> bool:
        return all(each.get("apiVersion") == target for each in converted)

    def interpret(step: Step, response: Tree) -> tuple[list[Tree], str]:
        converted, refusal = responses.conversion(response, step.webhook.hook.name, count)
        if step is way[-1] and not has_arrived(converted):
            raise Invalid(f"{step.webhook.hook.name} must set the `apiVersion` of each object to {target}.")
        return converted, refusal

    for step in way:
        asked = {**review, "request": {**review["request"], "objects": objects}}
        fields = {"fromVersion": step.source, "toVersion": step.target, "review": asked}
        summary = f"{step.webhook.name}: {count} object{'' if count == 1 else 's'} from {step.source} to {step.target}"
        objects, refusal = calls.call(step.webhook, fields, summary, deadline, partial(interpret, step))
        if refusal:
            raise Invalid(refusal)
        if has_arrived(objects):
            break
    return objects

"""Asks the API server what Helm's writes would come to. Helm's own dry run stops before it sends anything."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from project.common.errors import Problem
from project.common.trees import Tree, mapping_at, merge
from project.kube import discovery
from project.kube.client import APPLY_PATCH, JSON, MERGE_PATCH, STRATEGIC_PATCH, KubeClient
from project.kube.errors import ApiError, ignoring
from releases_app.helm import crd_usage, field_sets, patches
from releases_app.helm.manifests import Rendered

CONFLICT, INVALID, FORBIDDEN, OWNERSHIP, HELM = "conflict", "invalid", "forbidden", "ownership", "helm"
# No refusals: the server cannot tell yet, or it would drop a field that it does not know.
UNKNOWN, IGNORED = "unknown", "ignored"

_NOT_FOUND = re.compile(r'"([^"]+)" not found|no (?:PriorityClass|RuntimeClass) with name (\S+) was found')
_UNKNOWN_FIELD = re.compile(r'unknown field \\?"(?:[^"]*\.)?([^".\\]+)\\?"')
_CONFLICTS_WITH = re.compile(r'conflicts? with "([^"]*)"')
# These come as a 500.
_MALFORMED = re.compile(
    r"failed to create typed (patch|live) object|doesn't match \$setElementOrder|declared merge key"
)
_STAND_IN_NAMESPACE = "default"


@dataclass(frozen=True)
class Finding:
    reason: str
    message: str
    is_quoted: bool = False  # from the server, which may quote any field of the object


@dataclass
class Forecast:
    item: Rendered
    live: Tree | None
    after: Tree | None = None  # None if the server did not say
    findings: list[Finding] = field(default_factory=list)

    def finds(self, reason: str) -> bool:
        return any(each.reason == reason for each in self.findings)


@dataclass(frozen=True)
class Rehearsal:
    """Sends each object the way that Helm will, as a strict dry run."""

    client: KubeClient
    marks: Mapping[str, str]  # the annotations by which Helm knows the release's objects
    server_side: bool
    claims_patched_fields: bool = False  # see `field_sets.without_helms_updates`
    overwrites_custom_kinds: bool = False  # as an install does that takes ownership
    newcomers: Collection[str] = ()  # the names of what the same change creates
    coming_crds: Mapping[tuple[str, str], Tree] = field(default_factory=dict)  # those that it writes, by group and kind

    def of_object(self, item: Rendered, live: Tree | None, old: Tree | None) -> Forecast:
        """`old` is what Helm takes the object to have been. None if that is the new one itself."""
        forecast = Forecast(item, live, findings=self._by_coming_crd(item, (old or item.body) if live else {}))
        with self._judging(forecast):
            resource = discovery.resolve(self.client, item.kind, item.api_version)
            body, path = self._marked(item, resource), resource.path(item.namespace, item.name)
            if not item.name or not (live or self.server_side):
                forecast.after = self._create(forecast, resource, body)
            elif self.server_side:
                forecast.after = self._apply(forecast, resource, body)
            elif live:
                forecast.after = self._patch(forecast, path, _placed(old, item, resource) if old else body, body, live)
        return forecast

    def of_restored(self, item: Rendered, restored: Forecast) -> Forecast:
        """A dry run cannot build on another, so one merge patch stands in for the restoration and Helm's write."""
        live, forecast = restored.live or {}, Forecast(item, restored.live)
        with self._judging(forecast):
            resource = discovery.resolve(self.client, item.kind, item.api_version)
            old, new = (self._marked(each, resource) for each in (restored.item, item))
            patch = patches.two_way(live, merge(restored.after or {}, patches.two_way(old, new)))
            for kept in ("managedFields", "resourceVersion"):
                patch.get("metadata", {}).pop(kept, None)
            path = resource.path(item.namespace, item.name)
            forecast.after = self._send_tolerantly(forecast, "PATCH", path, patch, MERGE_PATCH, old)
            forecast.findings.append(Finding(UNKNOWN, "It is restored first, and then changed."))
        return forecast

    def of_hook(self, item: Rendered, live: Tree | None) -> Forecast:
        forecast = Forecast(item, live, findings=self._by_coming_crd(item, {}))
        with self._judging(forecast):
            resource = discovery.resolve(self.client, item.kind, item.api_version)
            self._create(forecast, resource, _placed(item.body, item, resource))
        return forecast

    def of_deletion(self, item: Rendered, live: Tree) -> Forecast:
        forecast = Forecast(item, live)
        with self._judging(forecast):
            path = discovery.resolve(self.client, item.kind, item.api_version).path(item.namespace, item.name)
            with ignoring(404, 409):  # it has gone, or is going
                # With a body, the server reads no option from the query.
                self.client.open("DELETE", path, query={"dryRun": "All"}, body={"dryRun": ["All"]}).drain_conn()
        return forecast

    def judged(self, item: Rendered, problem: Problem) -> Finding:
        """Raises if the cluster is away."""
        if self._is_changing(item):
            return Finding(UNKNOWN, "Its CRD changes first.")
        if isinstance(problem, discovery.UnknownKind):
            return Finding(UNKNOWN if item.is_hook else HELM, str(problem))
        if not isinstance(problem, ApiError):
            if problem.transient:
                raise problem
            return Finding(INVALID, str(problem))
        text = words(problem)
        needs_newcomer = any((found[1] or found[2]) in self.newcomers for found in _NOT_FOUND.finditer(text))
        if needs_newcomer or "does not support dry run" in text or (problem.transient and not _is_malformed(problem)):
            return Finding(UNKNOWN, text, is_quoted=True)
        return Finding(FORBIDDEN if problem.http_status == 403 else INVALID, text, is_quoted=True)

    def _is_changing(self, item: Rendered) -> bool:
        return (item.group, item.kind) in self.coming_crds

    def _by_coming_crd(self, item: Rendered, old: Tree) -> list[Finding]:
        """What the server will say once the CRD is written, as far as its schema tells."""
        if not (crd := self.coming_crds.get((item.group, item.kind))):
            return []
        if (version := item.api_version.rpartition("/")[2]) not in crd_usage.served(crd):
            return [Finding(INVALID, f"Its CRD does not serve the version {version}.")]
        unknown = crd_usage.unknown_fields(crd, version, item.body)
        if not self.server_side:
            unknown -= crd_usage.unknown_fields(crd, version, old)
        message = f"Its CRD has no field {', '.join(sorted(unknown))}."
        return [Finding(INVALID if self.server_side else IGNORED, message)] if unknown else []

    @contextmanager
    def _judging(self, forecast: Forecast) -> Iterator[None]:
        try:
            yield
        except Problem as problem:
            forecast.findings.append(self.judged(forecast.item, problem))

    def _marked(self, item: Rendered, resource: discovery.Resource) -> Tree:
        body = _placed(item.body, item, resource)
        for name, marks in (("labels", {"app.kubernetes.io/managed-by": "Helm"}), ("annotations", self.marks)):
            own = {key: "" if value is None else value for key, value in mapping_at(body, "metadata", name).items()}
            body["metadata"][name] = {**own, **marks}
        return body

    def _apply(self, forecast: Forecast, resource: discovery.Resource, body: Tree) -> Tree | None:
        path = resource.path(forecast.item.namespace, forecast.item.name)
        try:
            after = self._send("PATCH", path, body, APPLY_PATCH)
        except ApiError as error:
            if error.http_status == 404:
                self._try_elsewhere(resource, body)
            if error.http_status != 409 or "conflict" not in str(error):
                raise
            if not self.claims_patched_fields or set(_CONFLICTS_WITH.findall(str(error))) != {field_sets.HELM}:
                forecast.findings.append(Finding(CONFLICT, words(error)))
            after = self._send("PATCH", path, body, APPLY_PATCH, force="true")
        if self.claims_patched_fields and (left := field_sets.without_helms_updates(after)) != after:
            # The server puts its defaults back.
            return self._send("PATCH", path, patches.two_way(forecast.live or {}, left), MERGE_PATCH)
        return after

    def _patch(self, forecast: Forecast, path: str, old: Tree, new: Tree, live: Tree) -> Tree:
        if patches.is_built_in(forecast.item.api_version):
            patch, content_type = patches.strategic(old, new, live), STRATEGIC_PATCH
            if any(patches.is_unpredictable(side, new, (forecast.item.kind,)) for side in (old, live)):
                forecast.findings.append(Finding(UNKNOWN, "A long list repeats a key, which Helm patches by chance."))
        else:
            patch, content_type = new if self.overwrites_custom_kinds else patches.two_way(old, new), MERGE_PATCH
        return self._send_tolerantly(forecast, "PATCH", path, patch, content_type, old) if patch else live

    def _create(self, forecast: Forecast, resource: discovery.Resource, body: Tree) -> Tree | None:
        try:
            return self._send_tolerantly(forecast, "POST", resource.path(forecast.item.namespace), body, JSON, {})
        except ApiError as error:
            if error.http_status == 404:
                self._try_elsewhere(resource, body)
            if error.http_status != 409:  # that it exists is found last, when all else has passed
                raise
        return None

    def _try_elsewhere(self, resource: discovery.Resource, body: Tree) -> None:
        """In a namespace that is yet to be made, nothing is validated. Any other one shows what is malformed."""
        if not resource.namespaced or body["metadata"]["namespace"] not in self.newcomers:
            return
        moved = {**body, "metadata": {**body["metadata"], "namespace": _STAND_IN_NAMESPACE}}
        try:
            self._send("POST", resource.path(_STAND_IN_NAMESPACE), moved, JSON, fieldValidation="Ignore")
        except ApiError as error:
            if error.http_status in (400, 422) and not re.search("admission webhook|AdmissionPolicy", str(error)):
                raise

    def _send_tolerantly(
        self, forecast: Forecast, method: str, path: str, body: Tree, content_type: str, old: Tree
    ) -> Tree:
        """Client-side, the server drops an unknown field and Helm goes on. One that is deployed already is no news."""
        try:
            return self._send(method, path, body, content_type)
        except ApiError as error:
            if self.server_side or not (unknown := _UNKNOWN_FIELD.findall(str(error))):
                raise
            if self._is_changing(forecast.item):
                raise
            if any(f'"{name}":' not in json.dumps(old) for name in unknown):
                forecast.findings.append(Finding(IGNORED, words(error), is_quoted=True))
        return self._send(method, path, body, content_type, fieldValidation="Ignore")

    def _send(self, method: str, path: str, body: Tree, content_type: str, **query: str) -> Tree:
        options = {"dryRun": "All", "fieldValidation": "Strict", "fieldManager": field_sets.HELM, **query}
        return self.client.send(method, path, body, content_type, options)


def words(error: ApiError) -> str:
    """Without the whole patched object, which the server may quote."""
    text = str(error).removeprefix(f"The cluster answered {error.http_status}: ")
    return re.sub(r'(?s)patch: Invalid value: ".*": (?=[a-z])', "", text)


def _placed(body: Tree, item: Rendered, resource: discovery.Resource) -> Tree:
    metadata = {key: value for key, value in mapping_at(body, "metadata").items() if key != "namespace"}
    return {**body, "metadata": metadata | ({"namespace": item.namespace} if resource.namespaced else {})}


def _is_malformed(error: ApiError) -> bool:
    return bool(_MALFORMED.search(str(error)))

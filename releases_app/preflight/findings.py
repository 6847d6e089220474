"""What a version of Kubernetes would break in a manifest or a chart, and what to do about it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from project.common.errors import Invalid
from project.common.trees import at, mappings_at
from project.operations.planning import listed
from releases_app.guards.semver_ranges import SEMVER
from releases_app.helm import api_lifecycle, conversions, crd_specs
from releases_app.helm.api_lifecycle import Api, Served
from releases_app.helm.manifests import Rendered

RECORD, HOOK, RENDERING, KUBE_VERSION = "record", "hook", "rendering", "kubeVersion"
READY, BREAKS, INCOMPLETE = "ready", "breaks", "incomplete"

_VERSION = re.compile(r"v?1\.(0|[1-9][0-9]{0,2})(?:\.(0|[1-9][0-9]{0,3})([-+][0-9A-Za-z][0-9A-Za-z.+-]{0,59})?)?")


@dataclass(frozen=True)
class KubeVersion:
    minor: int
    patch: int | None = None
    suffix: str = ""  # a vendor's, such as -eks-4f2a1c

    @classmethod
    def parse(cls, text: str) -> "KubeVersion":
        if not (found := _VERSION.fullmatch(text.strip())):
            raise Invalid(f"`kube_version` must be a version such as 1.36 or 1.36.2, not {text.strip()[:80]!r}.")
        version = cls(int(found[1]), int(found[2]) if found[2] else None, found[3] or "")
        SEMVER.admits("", version.full)  # which refuses an ill-formed suffix
        return version

    @property
    def full(self) -> str:
        return f"v1.{self.minor}.{self.patch or 0}{self.suffix}"

    @property
    def short(self) -> str:
        return f"1.{self.minor}"

    def after(self, now: "KubeVersion") -> "KubeVersion":
        """As the cluster would report it. A managed cluster keeps its vendor's suffix."""
        patch = now.patch if self.patch is None and self.minor == now.minor else self.patch
        if (self.minor, patch or 0) < (now.minor, now.patch or 0):
            raise Invalid(f"The cluster runs {now.full} already. Name that version or a later one.")
        return KubeVersion(self.minor, patch, self.suffix or now.suffix)


@dataclass(frozen=True)
class Platform:
    version: KubeVersion
    served: Served

    def upgraded_to(self, wanted: KubeVersion) -> "Platform":
        return Platform(wanted.after(self.version), self.served.after(self.version.minor, wanted.minor))


@dataclass(frozen=True)
class Finding:
    source: str
    message: str
    fix: str
    is_broken_now: bool
    api_version: str = ""
    kind: str = ""
    objects: list[str] = field(default_factory=list)
    successor: str = ""


@dataclass(frozen=True)
class Move:
    now: Platform
    then: Platform

    @property
    def gaps(self) -> list[str]:
        if self.then.version.minor <= api_lifecycle.KNOWN_UP_TO:
            return []
        return [
            f"This Quarterdeck knows the APIs of Kubernetes up to 1.{api_lifecycle.KNOWN_UP_TO}. Of "
            f"{self.then.version.short} it knows only the removals that were announced by then."
        ]

    @property
    def today(self) -> "Move":
        return Move(self.now, self.now)

    @property
    def leaving(self) -> set[Api]:
        return set(self.now.served.apis - self.then.served.apis)

    def in_record(self, objects: Iterable[Rendered], source: str, address: str, failed: int = 0) -> Iterator[Finding]:
        """`failed` is the number of their revision, if that is not the one which an upgrade starts from."""
        stored = "The stored manifest has" if source == RECORD else "The stored hooks have"
        effect = "upgrade, roll back or uninstall the release" if source == RECORD else "run such a hook"
        if failed:
            stored, effect = f"The failed revision {failed} has", effect.removeprefix("upgrade, ")
        repair = f"`quarterdeck ctl repair-record {address}`"
        for api, names in self._lacking(objects).items():
            successor, is_gone = self.then.served.successor(api), self.now.served.lacks(api)
            if is_gone and not successor and api not in api_lifecycle.REMOVED_IN:
                fix = f"Install what serves this kind again, or repair the record: {repair}."
            elif is_gone:
                fix = f"Repair the record: {repair}."
            elif successor and self.now.served.lacks((successor, api[1])):
                fix = f"The cluster does not serve `{successor}` yet, so repair the record once it does: {repair}."
            else:
                wanted = f"with `{successor}`" if successor else "without it"
                fix = f"Upgrade the release to a revision {wanted} first, or repair the record afterwards: {repair}."
            message = f"{stored} {self._said(api, names)} Helm cannot {effect}{'' if is_gone else ' then'}."
            yield Finding(source, message, fix, is_gone, *api, names, successor)

    def in_rendering(self, objects: list[Rendered]) -> Iterator[Finding]:
        defined = {api for item in objects if item.kind == crd_specs.KIND for api in _defined_by(item)}
        for api, names in self._lacking(objects).items():
            if api not in defined:
                successor = self.then.served.successor(api)
                fix = f"Have the chart render `{successor}`." if successor else _without(api)
                message = f"For {self.then.version.short}, the chart renders {self._said(api, names)}"
                yield Finding(RENDERING, message, fix, self.now.served.lacks(api), *api, names, successor)

    def in_constraint(self, constraint: str) -> Iterator[Finding]:
        """Helm compares with the version as the cluster reports it, so a vendor's suffix counts as a pre-release."""
        then = self.then.version
        if _admits(constraint, then):
            return
        fix = "Widen `kubeVersion` in Chart.yaml, once the chart is known to work there."
        if _admits(constraint, KubeVersion(then.minor, then.patch)):
            fix = f"Helm takes `{then.suffix}` for a pre-release. Add `-0` to the versions in `kubeVersion`."
        message = f"The chart's `kubeVersion` is `{constraint[:200]}`, so Helm refuses it on {then.full}."
        yield Finding(KUBE_VERSION, message, fix, not _admits(constraint, self.now.version))

    def doubts(self, objects: Iterable[Rendered]) -> Iterator[str]:
        for api in sorted({(item.api_version, item.kind) for item in objects}):
            if api[0] in self.now.served.unread:
                yield f"The cluster does not say whether `{api[0]}` has the kind {api[1]}."
            elif api_lifecycle.is_unforeseeable(api) and not self.then.served.lacks(api):
                yield f"`{api[0]}` {api[1]} is an alpha API, which any version may drop."

    def _lacking(self, objects: Iterable[Rendered]) -> dict[Api, list[str]]:
        found: dict[Api, list[str]] = {}
        for item in objects:
            if conversions.is_gone(item, self.then.served):
                found.setdefault((item.api_version, item.kind), []).append(item.name)
        return found

    def _said(self, api: Api, names: list[str]) -> str:
        minor, lack = api_lifecycle.REMOVED_IN.get(api), "the cluster does not serve"
        if minor and minor <= self.then.version.minor:
            lack = f"Kubernetes {'removed' if minor <= self.now.version.minor else 'removes'} in 1.{minor}"
        return f"{api[1]} {listed(names)} as `{api[0]}`, which {lack}."


def verdict(*, breaks: bool, has_gaps: bool) -> str:
    return BREAKS if breaks else INCOMPLETE if has_gaps else READY


def _without(api: Api) -> str:
    if api not in api_lifecycle.REMOVED_IN:
        return "Install what serves this kind, or turn it off in the chart's values."
    return "The kind has no successor. Turn it off in the chart's values, or take it out of the chart."


def _defined_by(crd: Rendered) -> Iterator[Api]:
    group, kind = at(crd.body, "spec", "group"), str(at(crd.body, "spec", "names", "kind"))
    versions = [each.get("name") for each in mappings_at(crd.body, "spec", "versions") if each.get("served")]
    yield from ((f"{group}/{version}", kind) for version in [*versions, at(crd.body, "spec", "version")])


def _admits(constraint: str, version: KubeVersion) -> bool:
    try:
        return SEMVER.admits(constraint, version.full)
    except Invalid:  # which Helm takes for a mismatch
        return False

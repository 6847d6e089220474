"""Helm's release record: one Secret for each revision."""

import base64
import gzip
import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from project.common.errors import Problem
from project.common.trees import Path, Tree, at, digest, leaves, mapping_at, mappings_at
from releases_app.helm import manifests

SELECTORS = {"labelSelector": "owner=helm", "fieldSelector": "type=helm.sh/release.v1"}
MAX_SECRET_BYTES = 1 << 20
MAX_RECORD_BYTES = 64 << 20
NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
LOCKED = ("pending-install", "pending-upgrade", "pending-rollback", "uninstalling")
GOOD = ("deployed", "superseded")

# Labels of our own. Helm copies a release's labels to later revisions whoever makes those, so the stamp names the
# revision that it was meant for, and the others count only where it does.
STAMP_LABEL = "quarterdeck.io/written-by"
CHART_LABEL = "quarterdeck.io/chart"
INPUTS_LABEL = "quarterdeck.io/inputs"
MODULE_LABEL = "quarterdeck.io/module"
ADDON_OPERATOR_LABEL = "moduleChecksum"
REPOSITORY_LABEL = "quarterdeck.io/repository"
STACK_LABEL = "quarterdeck.io/stack"
ADOPTED_LABEL = "quarterdeck.io/adopted-revision"  # that a stack found as it declares it, and did not make
HIDDEN_LABEL = "quarterdeck.io/hidden-"  # the fingerprint of a path follows, whose value came from a Secret
GATE_LABEL = "quarterdeck.io/gate"
AT_GATE, FAILED_GATE, PASSED_GATE, NO_GATE = "open", "failed", "passed", "skipped"
GATED_LABEL = "quarterdeck.io/gated-revision"  # Helm copies labels to later revisions
GATE_CAUSE_ANNOTATION = "quarterdeck.io/gate-failure"
UPGRADE_ANNOTATION = "quarterdeck.io/upgrade"  # of a chart
# Flux puts these on every object of a release.
FLUX_LABELS = ("helm.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name")
REPAIR_OF = "Removed APIs corrected in a copy of revision "  # how such a revision's description begins
# Descriptions of a revision that was uninstalled. It is `superseded` once the release is installed again.
UNINSTALLED = ("Uninstallation complete", "superseded by new release")

_ROLLBACK = re.compile(r"Rollback to ([0-9]{1,9})(?: by .+)?")
_FAILURE = re.compile(r'(Upgrade|Rollback|Release) "[^"]+" failed: |Interrupted: |Stopped before it finished')
_SECRET_NAME = re.compile(r"sh\.helm\.release\.v1\.(.+)\.v([0-9]{1,9})")


class Damaged(Problem):
    code = "damaged-release"
    title = "A release record is damaged"


@dataclass(frozen=True)
class Header:
    """What a record's metadata says. It can be read without the payload."""

    namespace: str
    name: str
    revision: int
    status: str
    labels: dict[str, str]
    uid: str
    resource_version: str
    touched_at: datetime

    @property
    def secret_name(self) -> str:
        return secret_name(self.name, self.revision)

    @property
    def is_pending(self) -> bool:
        return self.status.startswith("pending-")

    @property
    def is_locked(self) -> bool:
        return self.status in LOCKED

    @property
    def gate(self) -> str:
        """Empty unless a Quarterdeck made this very revision."""
        is_own = self.writer or self.labels.get(GATED_LABEL) == str(self.revision)
        return self.labels.get(GATE_LABEL, "") if is_own else ""

    @property
    def is_at_gate(self) -> bool:
        """Whether the change that made it has not passed its scripts and its health gate, or not yet."""
        return self.gate in (AT_GATE, FAILED_GATE)

    @property
    def is_good(self) -> bool:
        return self.status in GOOD and not self.is_at_gate

    @property
    def repository(self) -> str:
        """Where Quarterdeck last took the release's chart from. Someone may have used another since."""
        return "" if (name := self.labels.get(REPOSITORY_LABEL, "")) == "none" else name

    @property
    def stack(self) -> str:
        return self.labels.get(STACK_LABEL, "")

    @property
    def declared(self) -> str:
        """The fingerprint of what its stack declared, if this very revision was made or adopted for that."""
        is_own = self.stack and (self.writer or self.labels.get(ADOPTED_LABEL) == str(self.revision))
        return self.labels.get(INPUTS_LABEL, "").removeprefix("none") if is_own else ""

    @property
    def secrecy(self) -> tuple[str, ...]:
        """It changes whenever what is secret in the record does. Adoption adds labels to the same record."""
        return self.uid, *(name for name in self.labels if name.startswith(HIDDEN_LABEL))

    @property
    def stamped_revision(self) -> str:
        return self.labels.get(STAMP_LABEL, "").partition(".")[2]

    @property
    def writer(self) -> str:
        """The uid of the operation that wrote this very revision, if a Quarterdeck did."""
        return self.labels[STAMP_LABEL].partition(".")[0] if self.stamped_revision == str(self.revision) else ""


def secret_name(release: str, revision: int) -> str:
    return f"sh.helm.release.v1.{release}.v{revision}"


def rollback_target(description: str) -> int | None:
    return int(found[1]) if (found := _ROLLBACK.fullmatch(description)) else None


def tells_of_failure(description: str) -> bool:
    """A rollback that fails marks the revision before it as superseded, even one that had failed."""
    return bool(_FAILURE.match(description))


def hidden_label(path: Path) -> str:
    return HIDDEN_LABEL + digest(path)[:16]


def header(secret: Tree) -> Header | None:
    """None for a Secret that only looks like a record: Helm could not find it by its name."""
    metadata = secret["metadata"]
    if not (named := _SECRET_NAME.fullmatch(metadata["name"])) or named[2] != str(int(named[2])):
        return None
    labels = metadata.get("labels") or {}
    # Helm may write a record again with its old `modifiedAt`, as when it starts to uninstall. The server notes that.
    written = (entry["time"] for entry in metadata.get("managedFields") or () if entry.get("time"))
    touched_at = max(map(datetime.fromisoformat, (metadata["creationTimestamp"], *written)))
    with suppress(ValueError, OverflowError, OSError):
        touched_at = max(touched_at, datetime.fromtimestamp(int(labels.get("modifiedAt", "")), UTC))
    return Header(
        namespace=metadata["namespace"],
        name=named[1],
        revision=int(named[2]),
        status=labels.get("status") or "unknown",
        labels=labels,
        uid=metadata["uid"],
        resource_version=metadata["resourceVersion"],
        touched_at=touched_at,
    )


@dataclass(frozen=True)
class Record:
    header: Header
    payload: Tree

    @property
    def chart(self) -> Tree:
        return mapping_at(self.payload, "chart")

    @property
    def chart_metadata(self) -> Tree:
        return mapping_at(self.chart, "metadata")

    @property
    def chart_label(self) -> str:
        return f"{self.chart_metadata.get('name')} {self.chart_metadata.get('version')}"

    @cached_property
    def crd_files(self) -> list[bytes]:
        entries = (each for each in mappings_at(self.chart, "files") if str(each.get("name")).startswith("crds/"))
        return [base64.b64decode(each.get("data") or "") for each in entries]

    @property
    def notes_template(self) -> str:
        return self.template("templates/NOTES.txt")

    def template(self, name: str) -> str:
        """Empty for a subchart's."""
        found = (each for each in mappings_at(self.chart, "templates") if each.get("name") == name)
        return "".join(base64.b64decode(each.get("data") or "").decode(errors="replace") for each in found)

    @property
    def is_server_side(self) -> bool:
        return self.payload.get("apply_method") == "ssa"

    @property
    def values(self) -> Tree:
        """As supplied, without the chart's defaults."""
        return mapping_at(self.payload, "config")

    @property
    def hidden_values(self) -> list[str]:
        """Those that came from Secrets, whatever they are called and wherever the chart puts them."""
        labels = self.header.labels
        found = leaves(self.values) if any(name.startswith(HIDDEN_LABEL) for name in labels) else ()
        return [value for path, value in found if isinstance(value, str) and hidden_label(path) in labels]

    @property
    def defaults(self) -> Tree:
        return mapping_at(self.chart, "values")

    @property
    def manifest(self) -> str:
        return str(self.payload.get("manifest") or "")

    @property
    def hooks(self) -> list[Tree]:
        return mappings_at(self.payload, "hooks")

    @property
    def tests(self) -> list[Tree]:
        return [hook for hook in self.hooks if "test" in (hook.get("events") or [])]

    @cached_property
    def objects(self) -> list[manifests.Rendered]:
        return manifests.parse(self.manifest, self.header.namespace)

    @property
    def flux(self) -> str:
        """The `namespace/name` of the HelmRelease that Flux made this revision for, if it did."""
        if FLUX_LABELS[1] in self.manifest:
            with suppress(Problem):
                marks = {
                    tuple(at(item.body, "metadata", "labels", key) for key in FLUX_LABELS) for item in self.objects
                }
                return min(("/".join(map(str, mark)) for mark in marks if all(mark)), default="")
        return ""

    def info(self, field: str) -> str:
        return str(mapping_at(self.payload, "info").get(field) or "")

    @property
    def deployed_at(self) -> datetime:
        return self._time("last_deployed")

    @property
    def installed_at(self) -> datetime:
        return self._time("first_deployed")

    @property
    def uninstalled_at(self) -> datetime | None:
        was_uninstalled = self.header.status == "uninstalled" or self.info("description") in UNINSTALLED
        return self._time("deleted") if was_uninstalled else None

    def _time(self, field: str) -> datetime:
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(self.info(field)).astimezone(UTC)
        return self.header.touched_at

    @property
    def replayed_revision(self) -> int | None:
        """The target of the rollback that made this revision."""
        target = rollback_target(self.info("description"))
        return target if target and target < self.header.revision and not self.header.writer else None

    @property
    def is_repair(self) -> bool:
        return self.info("description").startswith(REPAIR_OF)

    @property
    def flaw(self) -> str:
        """Why it is no revision to go back to, if it is not."""
        header = self.header
        if header.status not in (*GOOD, "uninstalled"):
            return f"was never deployed: its status is {header.status}"
        inherits = str(self.replayed_revision) in (header.stamped_revision, header.labels.get(GATED_LABEL))
        if (gate := header.labels.get(GATE_LABEL) if header.gate or inherits else "") in (AT_GATE, FAILED_GATE):
            verdict = "failed its health gate" if gate == FAILED_GATE else "never passed its health gate"
            return verdict if header.gate else f"repeats revision {self.replayed_revision}, which {verdict}"
        return "was never deployed: it failed" if tells_of_failure(self.info("description")) else ""

    @property
    def kept_chart(self) -> str:
        """The digest of the archive that this revision was made from, if a Quarterdeck knows it."""
        replays_ours = str(self.replayed_revision) == self.header.stamped_revision
        return self.header.labels.get(CHART_LABEL, "") if self.header.writer or replays_ours else ""


def decode(secret: Tree) -> Record:
    found = header(secret)
    assert found, "callers pass only Secrets that are named like records"
    try:
        payload = _payload(secret["data"]["release"])
    except KeyError:
        cause = "it has no `release` key"
    except (ValueError, zlib.error, RecursionError) as error:
        cause = f"its payload cannot be decoded ({error})"
    else:
        if isinstance(payload, dict) and isinstance(payload.get("info"), dict):
            return Record(found, payload)
        cause = "its payload is not a release"
    raise Damaged(f"The Secret {found.namespace}/{found.secret_name} is damaged: {cause}.")


def _payload(data: str) -> Any:
    raw = base64.b64decode(base64.b64decode(data))
    if raw.startswith(b"\x1f\x8b"):
        unpacker = zlib.decompressobj(wbits=31)  # `GzipFile.read` would allocate the whole limit for each record
        raw = unpacker.decompress(raw, MAX_RECORD_BYTES + 1)
        if len(raw) <= MAX_RECORD_BYTES and (not unpacker.eof or unpacker.unused_data):
            raise ValueError("it is not one whole gzip stream")
    if len(raw) > MAX_RECORD_BYTES:
        raise ValueError(f"it unpacks to over {MAX_RECORD_BYTES >> 20} MiB")
    return json.loads(raw)


def stored_size(payload: Tree) -> int:
    """Close to what Helm would put into the Secret."""
    return len(gzip.compress(json.dumps(payload, separators=(",", ":"), ensure_ascii=False).encode(), 6)) * 4 // 3


def marked_failed(secret: Tree, why: str, now: datetime, manifest: str | None = None) -> Tree:
    """The same Secret, no longer a lock. Helm reads the status from the payload, and searches by the label."""
    payload = decode(secret).payload
    payload["info"] |= {"status": "failed", "description": why}
    if manifest is not None:
        payload["manifest"] = manifest
    labels = {**secret["metadata"]["labels"], "status": "failed", "modifiedAt": str(int(now.timestamp()))}
    return {**_holding(secret, payload), "metadata": {**secret["metadata"], "labels": labels}}


def superseded(secret: Tree, now: datetime) -> Tree:
    payload = decode(secret).payload
    payload["info"]["status"] = "superseded"
    labels = {**secret["metadata"]["labels"], "status": "superseded", "modifiedAt": str(int(now.timestamp()))}
    return {**_holding(secret, payload), "metadata": {**secret["metadata"], "labels": labels}}


def copy_of(
    secret: Tree, revision: int, payload: Tree, description: str, labels: Mapping[str, str], now: datetime
) -> Tree:
    """A new Secret, for a later revision with the same status."""
    old = secret["metadata"]
    kept = {name: value for name, value in old["labels"].items() if name != "modifiedAt"}
    metadata = {
        "name": secret_name(kept["name"], revision),
        "labels": {**kept, **labels, "version": str(revision), "createdAt": str(int(now.timestamp()))},
        "annotations": {
            name: text for name, text in old.get("annotations", {}).items() if name == GATE_CAUSE_ANNOTATION
        },
    }
    info = {**payload["info"], "description": description, "last_deployed": now.isoformat()}
    empty = {"metadata": metadata, "type": secret["type"], "data": {}}
    return _holding(empty, {**payload, "version": revision, "info": info})


def signed_rollback(secret: Tree, by: str) -> Tree | None:
    """The same Secret, saying who asked. None unless it is a finished rollback that names nobody."""
    record = decode(secret)
    if (description := record.info("description")) != f"Rollback to {record.replayed_revision}":
        return None
    record.payload["info"]["description"] = f"{description} by {by}"
    return _holding(secret, record.payload)


def _holding(secret: Tree, payload: Tree) -> Tree:
    release = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(payload).encode()))).decode()
    return {**secret, "data": {**secret["data"], "release": release}}

"""What a dogu's operations are asked and what they note, and how they get into its lane."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field

from project.common.targets import Target
from project.common.trees import Tree
from project.operations import kinds
from project.operations import service as operations
from project.operations.models import Operation
from project.operations.run import Run
from project.operations.stored import Memo, Request, Stored
from project.storage.transactions import storable
from releases_app.dogus.desired.objects import ImageFacts
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.plan.actions import INSTALL, UPGRADE
from releases_app.guards.gate import GateMemo
from releases_app.specs.saving import SavingMemo

SUPERSEDE_KEY = "dogu"


class Asked(Stored):
    """The fields of a person's request, for a later one that names nothing but its plan."""

    full_name: str = ""
    version: str = ""
    volume_size: str = ""
    allow_namespace_switch: bool = False
    force: bool = False
    delete_volume: bool = False


class AtEdition(Request):
    edition: str = ""  # of the resource, unless the operation is to edit that first


class DoguRequest(AtEdition):
    namespace: str
    name: str
    uid: str = ""
    edit: Tree | None = None  # to the resource's spec; None in it removes a field
    asked: Asked = Asked()
    delete_volume: bool = False
    claim: str = ""  # the uid of the volume that a deleted dogu has left

    @classmethod
    def about(cls, spec: Spec, **fields: object) -> Self:
        return cls.read({"namespace": spec.namespace, "name": spec.name, **fields})

    @property
    def target(self) -> Target:
        return Target.dogu(self.namespace, self.name)


class ImageContent(Stored):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    facts: ImageFacts
    manifests: list[Tree]
    pre_upgrade: Annotated[str, Field(alias="pre-upgrade")]  # the script, in base64


class StatusMemo(Memo):
    """The part that the controller reads."""

    edition: str = ""  # of the resource, once it is being served
    took_over: str = ""  # the edition of the operation that it superseded
    blocked: str | None = None  # by which premises
    notification: str = ""
    size: str = ""  # that the volume has to grow to
    is_recorded: bool = False  # whether the resource tells of its failure


class DoguMemo(StatusMemo, GateMemo, SavingMemo):
    resource: Tree = {}  # as the first step found it
    is_editing: bool = False
    # Of an install or an upgrade.
    descriptor: str = ""  # the target's, as JSON
    development_map: str = ""  # the uid of the ConfigMap that it came from
    installed: str = ""  # the version; empty for an install
    commits: int = 0  # as the record had them
    goes_back: bool = False
    is_resumed: bool = False
    image: ImageContent | None = None
    read_by: dict[str, str] = {}  # who approved a notification, by its text
    is_claimed: bool | None = None
    has_applied: bool | None = None
    spent_policies: list[Tree] | None = None  # a rollback would need them, so they last until the commit
    # Of a deletion.
    claim: str = ""  # the uid of its volume
    kept_by: str = ""  # who chose to keep its volume and its accounts
    # Of the clean-up.
    has_ended: bool = False
    is_repeated: bool = False
    cause: str = ""
    outcome: str = ""  # hold or rollback


DoguRun = Run[DoguRequest, DoguMemo]


def edition_of(operation: Operation) -> str:
    """Empty while a person's request has neither reached the resource nor taken another operation's place."""
    memo = StatusMemo.read(operation.memo)
    return memo.edition or AtEdition.read(operation.request).edition or memo.took_over


def cause_of(operation: Operation) -> str:
    return operation.error or f"Cancelled by {operation.cancelled_by}."


def kind(action: str) -> kinds.Kind[DoguRequest]:
    return kinds.named(f"dogu.{action}")


def title(action: str, spec: Spec) -> str:
    ending = {INSTALL: " ", UPGRADE: " to "}.get(action)
    version = f"{ending}{storable(spec.version, 80)}" if ending and spec.version else ""
    return f"{action.capitalize()} the dogu {spec.namespace}/{spec.name}{version}"


def submit(action: str, title: str, request: DoguRequest, cause: str, parent: Operation | None = None) -> Operation:
    """For the controller."""
    return operations.submit(
        kind(action),
        target=request.target,
        title=title,
        request=request,
        cause=cause,
        parent=parent,
        supersede_key=SUPERSEDE_KEY,
    )

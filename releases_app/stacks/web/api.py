from typing import Any

from ninja import Router, Status
from ninja.decorators import decorate_view
from ninja.pagination import paginate

from project.accounts import scopes
from project.web.api import ApiRequest, Paging, taking_a_large_body
from releases_app.stacks.desired.document import PromotionIn, StackIn
from releases_app.stacks.service import changes, queries
from releases_app.stacks.web.schemas import ROLLOUT_RESPONSES, RolloutOut, StackDetailOut, StackOut, UndoIn

router = Router(tags=["stacks"])


@router.get("/stacks", response=list[StackOut])
@paginate(Paging)
@scopes.aware
def list_stacks(request: ApiRequest, q: str = "") -> list[queries.Standing]:
    return queries.search(request.auth, q)


@router.post("/stacks", response=ROLLOUT_RESPONSES)
@decorate_view(taking_a_large_body)
@scopes.aware
def apply_stack(request: ApiRequest, body: StackIn, dry_run: bool = False) -> Status[Any]:
    """The body is the stack's file, with the contents of its values files and its local charts."""
    return changes.applying(request.auth, body).answer(dry_run)


@router.get("/stacks/{name}", response=StackDetailOut)
@scopes.aware
def get_stack(request: ApiRequest, name: str) -> queries.Standing:
    return queries.get(request.auth, name)


@router.delete("/stacks/{name}", response={204: None})
@scopes.aware
def forget_stack(request: ApiRequest, name: str) -> None:
    """Its releases stay installed, and another stack may take them."""
    changes.forget(request.auth, name)


@router.post("/promotions", response=ROLLOUT_RESPONSES)
@scopes.aware
def promote_release(request: ApiRequest, body: PromotionIn, dry_run: bool = False) -> Status[Any]:
    """Takes one release to a version, stage by stage. Each cluster keeps its own values."""
    return changes.promoting(request.auth, body).answer(dry_run)


@router.get("/rollouts/{int:id}", response=RolloutOut)
@scopes.aware
def get_rollout(request: ApiRequest, id: int, plans: bool = True) -> queries.Progress:
    """`id` is that of its operation. `plans=false` leaves each release's plan out."""
    return queries.progress(request.auth, id, with_plans=plans)


@router.post("/rollouts/{int:id}/undo", response=ROLLOUT_RESPONSES)
@scopes.aware
def undo_rollout(request: ApiRequest, id: int, body: UndoIn = UndoIn(), dry_run: bool = False) -> Status[Any]:
    """Rolls back its upgrades and uninstalls what it installed, newest first. It is cancelled if it is still going."""
    return changes.undoing_of(request.auth, id, body.plan).answer(dry_run)

from datetime import datetime

from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.accounts import scopes
from project.clusters import typed_scopes
from project.common import moments
from project.controls import approvals, freezes
from project.controls.models import ApprovalRule, Emergency, Freeze
from project.web.api import ApiRequest, Paging, Strict, Warned

router = Router(tags=["change control"])


class EmergencyIn(Strict):
    reason: str


class EmergencyOut(Schema):
    admin: str
    reason: str
    ends_at: datetime


class FreezeIn(Strict):
    reason: str
    scope: str = Field("", description="`cluster/namespace`, `cluster/*`, or empty for everywhere.")
    ends: str = Field("", description="A duration such as `2h`, or an ISO 8601 time. Empty for until it is lifted.")


class FreezeOut(Schema):
    id: int
    scope: str
    reason: str
    ends_at: datetime | None
    created_by: str
    created_at: datetime
    emergencies: list[EmergencyOut]


class ApprovalRuleIn(Strict):
    scope: str = Field(description="`cluster/namespace` or `cluster/*`.")


class ApprovalRuleOut(Schema):
    id: int
    scope: str
    created_by: str
    created_at: datetime


class _Scoped(Warned):
    @staticmethod
    def resolve_warnings(control: Freeze | ApprovalRule) -> list[str]:
        return typed_scopes.warnings([control.scope])


class NewFreezeOut(FreezeOut, _Scoped):
    pass


class NewApprovalRuleOut(ApprovalRuleOut, _Scoped):
    pass


@router.get("/freezes", response=list[FreezeOut])
@paginate(Paging)
@scopes.aware
def list_freezes(request: ApiRequest) -> list[Freeze]:
    """Those in force."""
    return freezes.concerning(request.auth)


@router.post("/freezes", response={201: NewFreezeOut})
def start_freeze(request: ApiRequest, body: FreezeIn) -> Freeze:
    """People's changes are refused and the controller's are held. What is under way goes on to its end."""
    return freezes.start(request.auth, body.reason, body.scope, moments.ahead(body.ends, "`ends`"))


@router.delete("/freezes/{int:id}", response={204: None})
def lift_freeze(request: ApiRequest, id: int) -> None:
    freezes.lift(request.auth, id)


@router.post("/freezes/{int:id}/emergency", response={201: EmergencyOut})
def declare_emergency(request: ApiRequest, id: int, body: EmergencyIn) -> Emergency:
    """For 15 minutes, the caller's own changes pass this freeze. Each is audited."""
    return freezes.declare_emergency(request.auth, id, body.reason)


@router.delete("/freezes/{int:id}/emergency", response={204: None})
def end_emergency(request: ApiRequest, id: int) -> None:
    """Ends every admin's."""
    freezes.end_emergency(request.auth, id)


@router.get("/approval-rules", response=list[ApprovalRuleOut])
@paginate(Paging)
@scopes.aware
def list_approval_rules(request: ApiRequest) -> list[ApprovalRule]:
    return approvals.rules(request.auth)


@router.post("/approval-rules", response={201: NewApprovalRuleOut})
def add_approval_rule(request: ApiRequest, body: ApprovalRuleIn) -> ApprovalRule:
    """From now on, a change there waits until a second person approves it."""
    return approvals.add_rule(request.auth, body.scope)


@router.delete("/approval-rules/{int:id}", response={204: None})
def remove_approval_rule(request: ApiRequest, id: int) -> None:
    approvals.remove_rule(request.auth, id)

from datetime import datetime

from django.db.models import QuerySet
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.accounts import audit, tokens
from project.accounts.models import AuditEntry, Token, User
from project.accounts.roles import Role
from project.administration import api_tokens, people
from project.clusters import typed_scopes
from project.common import moments
from project.web.api import ApiRequest, Paging, Strict, Warned

router = Router(tags=["access"])

_SCOPES = "Each `cluster/namespace` or `cluster/*`. None means no limit."


class PersonIn(Strict):
    name: str
    role: Role
    scopes: list[str] = Field([], description=_SCOPES)


class PersonChangeIn(Strict):
    role: Role | None = None
    scopes: list[str] | None = Field(None, description=_SCOPES)
    is_active: bool | None = None


class PersonOut(Schema):
    id: int
    name: str = Field(validation_alias="username")
    role: Role
    scopes: list[str]
    is_active: bool
    issuer: str = Field(description="Empty for a local account.")
    last_login: datetime | None


class ChangedPersonOut(PersonOut, Warned):
    @staticmethod
    def resolve_warnings(user: User) -> list[str]:
        return typed_scopes.warnings(user.scopes)


class PasswordOut(Schema):
    id: int
    name: str
    password: str = Field(description="It is not shown again.")


class NewPersonOut(PasswordOut, Warned):
    pass


class TokenIn(PersonIn):
    expires: str = Field("", description="A duration such as `90d`, or an ISO 8601 time. Empty for never.")
    holder: str = Field(
        "",
        description="The person who uses it, and whose access it never exceeds. Only such a token is a second person.",
    )


class TokenOut(Schema):
    id: int
    name: str
    role: Role
    scopes: list[str]
    holder: str
    created_by: str
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None = Field(description="To within five minutes.")
    restriction: str = Field(description="Why it does not work or may do less, if that is due to its holder.")

    @staticmethod
    def resolve_restriction(token: Token) -> str:
        return api_tokens.restriction(token)


class ChangedTokenOut(TokenOut, Warned):
    @staticmethod
    def resolve_warnings(token: Token) -> list[str]:
        return typed_scopes.warnings(token.scopes)


class NewTokenOut(ChangedTokenOut):
    secret: str = Field(description="It is not shown again.")


class AuditEntryOut(Schema):
    id: int
    at: datetime
    actor: str
    action: str
    target: str
    cluster: str = Field(description="Empty for what is in none, such as an account.")
    detail: str

    @staticmethod
    def resolve_cluster(entry: AuditEntry) -> str:
        return audit.cluster_of(entry)


@router.get("/people", response=list[PersonOut])
@paginate(Paging)
def list_people(request: ApiRequest) -> QuerySet[User]:
    return people.every(request.auth)


@router.post("/people", response={201: NewPersonOut})
def add_person(request: ApiRequest, body: PersonIn) -> NewPersonOut:
    password = people.create(request.auth, body.name, body.role, body.scopes)
    user = User.objects.get(username=people.normalized(body.name))
    warnings = typed_scopes.warnings(user.scopes)
    return NewPersonOut(id=user.id, name=user.username, password=password, warnings=warnings)


@router.patch("/people/{int:id}", response=ChangedPersonOut)
def change_person(request: ApiRequest, id: int, body: PersonChangeIn) -> User:
    """What is left out stays as it is."""
    return people.change(request.auth, id, role=body.role, is_active=body.is_active, scopes=body.scopes)


@router.post("/people/{int:id}/reset-password", response=PasswordOut)
def reset_password(request: ApiRequest, id: int) -> PasswordOut:
    user, password = people.reset_password(request.auth, id)
    return PasswordOut(id=user.id, name=user.username, password=password)


@router.get("/tokens", response=list[TokenOut])
@paginate(Paging)
def list_tokens(request: ApiRequest) -> QuerySet[Token]:
    return api_tokens.every(request.auth)


@router.post("/tokens", response={201: NewTokenOut})
def create_token(request: ApiRequest, body: TokenIn) -> Token:
    """A token that a token makes expires no later than its maker."""
    expires_at = moments.ahead(body.expires, "`expires`")
    secret = api_tokens.create(request.auth, body.name, body.role, body.scopes, expires_at, body.holder)
    token = tokens.find(secret)
    assert token
    vars(token)["secret"] = secret
    return token


class TokenChangeIn(Strict):
    scopes: list[str] = Field(description=_SCOPES)


@router.patch("/tokens/{int:id}", response=ChangedTokenOut)
def change_token(request: ApiRequest, id: int, body: TokenChangeIn) -> Token:
    return api_tokens.limit(request.auth, id, body.scopes)


@router.delete("/tokens/{int:id}", response={204: None})
def revoke_token(request: ApiRequest, id: int) -> None:
    api_tokens.revoke(request.auth, id)


@router.get("/audit", response=list[AuditEntryOut])
@paginate(Paging)
def search_audit_log(
    request: ApiRequest,
    q: str = "",
    person: str = "",
    action: str = "",
    target: str = "",
    since: str = "",
    until: str = "",
) -> QuerySet[AuditEntry]:
    """Newest first. `since` and `until` take an ISO 8601 time, or a duration before now such as `12h`."""
    return audit.search(request.auth, q=q, person=person, action=action, target=target, since=since, until=until)

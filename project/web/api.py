"""What all API routes share: who is asking, paging, strict bodies and problem documents."""

import json
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from ninja import Field, NinjaAPI, Schema
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.pagination import LimitOffsetPagination
from ninja.params.models import ParamModel
from ninja.parser import Parser
from ninja.security import APIKeyCookie, HttpBearer
from ninja.signature import ViewSignature
from pydantic import ConfigDict

from project.accounts import scopes_gate, tokens
from project.accounts.models import User
from project.accounts.roles import Actor
from project.common.errors import BadRequest, Forbidden, Invalid, Problem, TooLarge, Unauthenticated
from project.common.trees import require_portable
from project.web import errors, filters

MAX_PAGE = 1000

# ninja makes several models for each route. Building each at its first use shortens the start.
for _model in ParamModel.__subclasses__():
    _model.model_config["defer_build"] = True


class ApiRequest(HttpRequest):
    auth: Actor


class Strict(Schema):
    """A misspelt field is refused, since ignoring `value` for `values` would roll out something else."""

    model_config = ConfigDict(extra="forbid")


class ProblemOut(Schema):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    instance: str


class Warned(Schema):
    """The answer to a change that names namespaces."""

    warnings: list[str] = Field([], description="Each namespace that does not exist. It is saved all the same.")


class Paging(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=MAX_PAGE)
        offset: int = Field(0, ge=0, lt=2**31)

    def __init__(self, **options: Any) -> None:
        super().__init__(max_limit=MAX_PAGE, **options)


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        if not (actor := tokens.authenticate(token.strip())):
            raise Unauthenticated("The token is not known. It may have been revoked.")
        return actor


class Session(APIKeyCookie):
    """For the docs page, which calls the API from the browser."""

    param_name = settings.SESSION_COOKIE_NAME

    def __call__(self, request: HttpRequest) -> Any:
        # ninja checks CSRF first, and would answer 403 to a script that merely forgot its token.
        return super().__call__(request) if request.user.is_authenticated else None

    def authenticate(self, request: HttpRequest, key: str | None) -> Actor | None:
        return request.user.actor if isinstance(request.user, User) else None


AUTHENTICATION = (Token(), Session())


def authenticated(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """For a plain view that takes a token or a session, as API routes do."""

    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if actor := next(filter(None, (method(request) for method in AUTHENTICATION)), None):
            scopes_gate.admit(actor, view, kwargs)
            request.auth = actor  # type: ignore[attr-defined]
            return view(request, *args, **kwargs)
        if "text/html" in request.headers.get("Accept", ""):
            return redirect_to_login(request.get_full_path())
        return errors.document(request, _no_credentials())

    return guarded


def taking_a_large_body(run: Callable[..., Any]) -> Callable[..., Any]:
    """From whoever has a token, as much as `limits` lets through. For ninja's `decorate_view`."""

    @wraps(run)
    def read(request: Any, *args: Any, **kwargs: Any) -> Any:
        if Token()(request) and not hasattr(request, "_body"):
            request._body = request.read()
        return run(request, *args, **kwargs)

    return read


def within_scopes(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def admitted(request: ApiRequest, *args: Any, **kwargs: Any) -> Any:
        scopes_gate.admit(request.auth, view, request.resolver_match.kwargs if request.resolver_match else {})
        return view(request, *args, **kwargs)

    return admitted


def refusing_unknown_parameters(view: Callable[..., Any]) -> Callable[..., Any]:
    """Ignoring `?dry-run=true` would make a real change, and ignoring a filter would give a wrong list."""

    @cache
    def named() -> set[str]:
        in_query = (model for model in ViewSignature("", view).models if model.__ninja_param_source__ == "query")
        return {name for model in in_query for name in model.__ninja_flatten_map__}

    @wraps(view)
    def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if request.GET:
            filters.require_known(
                request, named() - set(request.resolver_match.kwargs if request.resolver_match else ())
            )
        return view(request, *args, **kwargs)

    return checked


class JsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            body = json.loads(request.body)
        except RecursionError:
            raise TooLarge("The request body is nested too deeply.") from None
        except ValueError as error:
            raise BadRequest(f"The request body is not JSON: {error}.") from None
        require_portable(body, "The request body")
        return body


def _no_credentials() -> Problem:
    return Unauthenticated("Send `Authorization: Bearer TOKEN`. `quarterdeck token NAME --role ROLE` makes a token.")


def answer_with_problems(api: NinjaAPI) -> None:
    """`Problem`s themselves, and bugs, pass through to the middleware."""

    @api.exception_handler(AuthenticationError)
    def unauthenticated(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
        return errors.document(request, _no_credentials())

    @api.exception_handler(HttpError)
    def refused(request: HttpRequest, error: HttpError) -> HttpResponse:
        if isinstance(error.__cause__, Problem):
            return errors.document(request, error.__cause__)
        return errors.document(request, (Forbidden if error.status_code == 403 else BadRequest)(f"{error}."))

    @api.exception_handler(ValidationError)
    def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
        found = [{"field": _field(each["loc"]), "message": each["msg"]} for each in error.errors]
        detail = " ".join(f"{each['field']}: {each['message']}." for each in found[:10])
        return errors.document(request, Invalid(detail), errors=found[:100])


def _field(location: tuple[Any, ...]) -> str:
    inside = location[2:] if location[0] == "body" else location[1:]
    return ".".join(map(str, inside)) or "body"

"""The JSON API under /api/v1."""

from typing import Any

from ninja import NinjaAPI
from ninja.openapi.docs import Swagger
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from modules_app.api.history import router as module_history
from modules_app.api.hooks import router as hooks
from modules_app.api.modules import router as modules
from project.accounts import scopes
from project.accounts.api import router as accounts
from project.automation import idempotent_routes
from project.automation.api import router as notifications
from project.clusters.api import router as clusters
from project.controls.api import router as controls
from project.live.api import router as notices
from project.operations.api import router as operations
from project.search.api import router as search
from project.web import errors
from project.web.api import (
    AUTHENTICATION,
    JsonParser,
    ProblemOut,
    answer_with_problems,
    authenticated,
    refusing_unknown_parameters,
    within_scopes,
)
from releases_app.catalog.api import router as catalog
from releases_app.dogus.api import router as dogus
from releases_app.hosts.api import router as installations
from releases_app.inspection.api import router as inspection
from releases_app.inspection.history_api import router as release_history
from releases_app.registries.api import router as registries
from releases_app.releases.api import router as releases
from releases_app.releases.listing_api import router as listing
from releases_app.upgrades.graph_api import router as dependencies
from releases_app.upgrades.guard_api import router as guards

DESCRIPTION = (
    "Send `Authorization: Bearer TOKEN`. Lists answer `{items, count}` and take `limit` and `offset`. A change answers "
    "202 with its operation, or with `?dry_run=true` 200 with its plan. Errors are RFC 9457 problem documents."
)


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"]["Problem"] = ProblemOut.json_schema()
        content = {errors.PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for methods in schema["paths"].values():
            for method, route in methods.items():
                route["responses"]["default"] = {"description": "A problem", "content": content}
                if method.upper() in idempotent_routes.CHANGING_METHODS:
                    route["parameters"] = [*route["parameters"], idempotent_routes.PARAMETER]
        return schema


api = _Api(
    title="Quarterdeck API",
    version="1",
    description=DESCRIPTION,
    auth=AUTHENTICATION,
    parser=JsonParser(),
    docs=Swagger(settings={"validatorUrl": None}),
    docs_decorator=lambda view: authenticated(scopes.aware(view)),
    urls_namespace="api",
)
answer_with_problems(api)
idempotent_routes.accept_keys(api)
api.add_decorator(refusing_unknown_parameters)
api.add_decorator(within_scopes)
api.add_router("/modules", modules)
api.add_router("", hooks)
api.add_router("", module_history)
api.add_router("", release_history)
api.add_router("/search", search)
api.add_router("/clusters", clusters)
api.add_router("", listing)
api.add_router("/clusters/{cluster}/releases", releases)
api.add_router("/clusters/{cluster}/releases/{namespace}/{name}", inspection)
api.add_router("/clusters/{cluster}/releases/{namespace}/{name}", guards)
api.add_router("", catalog)
api.add_router("/registries", registries)
api.add_router("", dogus)
api.add_router("", installations)
api.add_router("/dependencies", dependencies)
api.add_router("/operations", operations)
api.add_router("/notices", notices)
api.add_router("/notifications", notifications)
api.add_router("", accounts)
api.add_router("", controls)

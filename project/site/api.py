"""The JSON API under /api/v1."""

from typing import Any

from ninja import NinjaAPI
from ninja.openapi.docs import Swagger
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from modules_app.web.api.hooks import router as hooks
from modules_app.web.api.modules import router as modules
from modules_app.web.api.sources import router as module_sources
from project.accounts import scopes
from project.site.accounts.api import router as accounts
from project.site.clusters.api import router as clusters
from project.site.clusters.preflight import router as preflight
from project.site.controls.api import router as controls
from project.site.live.api import router as notices
from project.site.notifications.api import router as notifications
from project.site.operations.api import router as operations
from project.site.search.api import router as search
from project.site.timeline.api import router as timeline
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
from project.web.idempotency import routes
from releases_app.charts.web.api import router as catalog
from releases_app.dependencies.web.api import router as dependencies
from releases_app.dogus.web.api import router as dogus
from releases_app.fleet.web.api import router as fleet
from releases_app.installations.web.api import router as installations
from releases_app.registries.web.api import router as registries
from releases_app.releases.web.api import router as releases
from releases_app.stacks.web.api import router as stacks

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
                if method.upper() in routes.CHANGING_METHODS:
                    route["parameters"] = [*route["parameters"], routes.PARAMETER]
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
routes.accept_keys(api)
api.add_decorator(refusing_unknown_parameters)
api.add_decorator(within_scopes)
api.add_router("/modules", modules)
api.add_router("/module-sources", module_sources)
api.add_router("", hooks)
api.add_router("/search", search)
api.add_router("/clusters", clusters)
api.add_router("/clusters", preflight)
api.add_router("", releases)
api.add_router("", fleet)
api.add_router("", stacks)
api.add_router("", catalog)
api.add_router("/registries", registries)
api.add_router("", dogus)
api.add_router("", installations)
api.add_router("/dependencies", dependencies)
api.add_router("/operations", operations)
api.add_router("/changes", timeline)
api.add_router("/notices", notices)
api.add_router("/notifications", notifications)
api.add_router("", accounts)
api.add_router("", controls)

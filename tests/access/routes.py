"""Every page and API route, and who may use it. A route that `WHO_MAY` does not name fails `test_routes.py`."""

import re
from dataclasses import dataclass
from functools import cache

from django.urls import URLPattern, get_resolver

from project.site.api import api

ANYONE, VIEWER, PLANNER, OPERATOR, ADMIN = RANKS = ("anyone", "viewer", "planner", "operator", "admin")
LIMITED_TOO, UNLIMITED = True, False

# The least role to read, the least role to change, and whether limited people get in. Pages go by the name of their
# URL, and API routes by their id in OpenAPI.
WHO_MAY = {
    (ANYONE, ANYONE, LIMITED_TOO): "login oidc-start oidc-callback",
    (VIEWER, VIEWER, LIMITED_TOO): "logout password openapi-json openapi-view",
    (VIEWER, OPERATOR, LIMITED_TOO): """
        overview status list_notices dependencies list_dependencies charts chart list_charts get_chart

        operations operation operation-steer list_operations get_operation get_logs pause_operation resume_operation
        cancel_operation retry_operation approve_operation skip_operation wait_for_operation

        controls list_freezes list_approval_rules search search_everything release-changes list_release_changes

        timeline timeline-change list_changes get_change

        releases release release-values release-manifest release-objects release-object release-object-logs
        release-values-computed release-hooks release-compare release-drift release-chart-about release-check-values
        list_all_releases list_releases get_release get_history get_values get_manifest get_resources get_resource
        get_pod_log get_computed_values get_chart_hooks get_revision_diff get_release_drift get_guard recover_release
        test_release

        stacks stack stack-forget fleet fleet-compare get_fleet compare_releases export_stack
        list_stacks get_stack forget_stack get_rollout

        dogus dogu list_dogus get_dogu list_dogu_versions

        installations installation installation-templates installation-manifest installation-host
        installation-host-logs list_installations list_installation_templates get_installation list_hosts get_host
        get_host_log get_host_metrics clickhouse-metrics
    """,
    # A planner gets as far as the preview. `Change.submit` refuses the rest.
    (VIEWER, PLANNER, LIMITED_TOO): """
        install_release upgrade_release roll_back_release uninstall_release repair_release repair_release_record
        apply_stack promote_release undo_rollout revert_change
    """,
    (OPERATOR, OPERATOR, LIMITED_TOO): """
        release-install release-upgrade release-rollback release-uninstall release-recover release-test
        release-drift-repair release-repair-record promote rollout-undo timeline-revert
    """,
    (PLANNER, PLANNER, LIMITED_TOO): "preflight get_preflight",
    (VIEWER, ADMIN, LIMITED_TOO): "release-guard",
    (VIEWER, OPERATOR, UNLIMITED): """
        metrics hook-metrics converge-status

        modules module module-values module-drift module-runs module-settings list_modules get_module
        get_module_values get_settings get_drift change_settings enable_module disable_module run_module

        hooks hook hook-queues hook-runs hook-run hook-snapshot list_hooks get_hook get_snapshot list_hook_runs
        get_hook_run replay_hook_run list_queues retry_queue skip_queue

        module-sources module-source list_module_sources get_module_source

        module-changes list_module_changes hook-errors list_hook_errors

        install_dogu upgrade_dogu delete_dogu retry_dogu

        installation-check apply_installation reconcile_installation restart_installation
        stop_installation start_installation go_back_installation delete_installation
    """,
    (OPERATOR, OPERATOR, UNLIMITED): """
        module-run module-switch hook-replay dogu-install dogu-upgrade dogu-delete dogu-retry installation-new
        installation-edit installation-reconcile installation-restart installation-stop installation-start
        installation-go-back installation-delete
    """,
    (VIEWER, ADMIN, UNLIMITED): """
        clusters cluster cluster-remove list_clusters get_cluster register_cluster change_cluster remove_cluster
    """,
    (ADMIN, ADMIN, UNLIMITED): """
        people person tokens token-revoke audit change_guard chart-upload chart-delete upload_chart delete_upload

        module-source-upgrade module-source-rollback upgrade_module_source roll_back_module_source

        repositories repository repository-add repository-refresh repository-delete list_repositories get_repository
        create_repository change_repository delete_repository refresh_repository

        registries registry registry-renew registry-delete list_registries get_registry create_registry
        change_registry delete_registry renew_registry

        token list_people add_person change_person reset_password list_tokens create_token change_token revoke_token
        search_audit_log

        freeze-start freeze-lift freeze-emergency approval-rule-add approval-rule-remove start_freeze lift_freeze
        declare_emergency end_emergency add_approval_rule remove_approval_rule

        notifications notification notification-test notification-delete list_notification_endpoints
        create_notification_endpoint get_notification_endpoint change_notification_endpoint
        delete_notification_endpoint test_notification_endpoint list_deliveries
    """,
}
RULES = {name: rule for rule, names in WHO_MAY.items() for name in names.split()}

_PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>|\{(\w+)\}")
_SAMPLES = {"string": "x", "integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


@dataclass(frozen=True)
class Route:
    name: str
    pattern: str
    methods: tuple[str, ...]
    body: dict | None = None  # the least that an API route accepts

    @property
    def is_api(self):
        return self.pattern.startswith("/api/")

    @property
    def parameters(self):
        return {"".join(pair) for pair in _PARAMETER.findall(self.pattern)}

    def path(self, **given):
        """A parameter that is not given is 1."""
        return _PARAMETER.sub(lambda found: str(given.get(found[1] or found[2], 1)), self.pattern)


@cache
def every_route():
    document = api.get_openapi_schema()
    in_api = [
        Route(described["operationId"], path, (method.upper(),), _least_body(described, document))
        for path, methods in document["paths"].items()
        for method, described in methods.items()
    ]
    documented = {route.path() for route in in_api}
    # Only the two that answer 404 to all the rest of /api are left out.
    pages = (route for route in _resolved(get_resolver().url_patterns) if route.pattern not in ("/^api/", "/api/v1/"))
    return [*in_api, *(route for route in pages if route.path() not in documented)]


def _resolved(patterns, prefix="/"):
    for entry in patterns:
        if isinstance(entry, URLPattern):
            yield Route(entry.name or prefix + str(entry.pattern), prefix + str(entry.pattern), ("GET", "POST"))
        else:
            yield from _resolved(entry.url_patterns, prefix + str(entry.pattern))


def _least_body(described, document):
    schema = described.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    return _sample(schema, document) if schema else None


def _sample(schema, document):
    if "$ref" in schema:
        return _sample(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]], document)
    if choices := schema.get("anyOf") or schema.get("allOf"):
        return _sample(choices[0], document)
    if "properties" in schema:
        return {field: _sample(schema["properties"][field], document) for field in schema.get("required", ())}
    return schema["enum"][0] if "enum" in schema else _SAMPLES[schema.get("type", "string")]

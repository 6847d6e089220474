from django.contrib.auth.decorators import login_not_required
from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt

from project.site import metrics, overview
from project.site.accounts import login_views
from project.site.accounts import views as accounts
from project.site.api import api
from project.site.clusters import preflight
from project.site.clusters import views as clusters
from project.site.controls import views as controls
from project.site.notifications import views as notifications
from project.site.operations import views as operations
from project.site.search import views as search
from project.site.timeline import views as timeline
from project.web import errors
from releases_app.dependencies.web import views

api_urls = api.urls
for route in api_urls[0]:
    login_not_required(route.callback)  # type: ignore[type-var]  # they take a token too, and check for themselves


urlpatterns = [
    path("", overview.overview, name="overview"),
    path("status", overview.status, name="status"),
    path("search", search.search_page, name="search"),
    path("", include("modules_app.web.urls")),
    path("", include("releases_app.releases.web.urls")),
    path("", include("releases_app.fleet.web.urls")),
    path("", include("releases_app.stacks.web.urls")),
    path("", include("releases_app.charts.web.urls")),
    path("", include("releases_app.registries.web.urls")),
    path("", include("releases_app.dogus.web.urls")),
    path("", include("releases_app.installations.web.urls")),
    path("clusters", clusters.cluster_list, name="clusters"),
    path("clusters/<name>", clusters.cluster_page, name="cluster"),
    path("clusters/<name>/remove", clusters.remove, name="cluster-remove"),
    path("clusters/<cluster>/preflight", preflight.preflight_page, name="preflight"),
    path("notifications", notifications.endpoint_list, name="notifications"),
    path("notifications/<name>", notifications.endpoint_page, name="notification"),
    path("notifications/<name>/test", notifications.send_test, name="notification-test"),
    path("notifications/<name>/delete", notifications.delete, name="notification-delete"),
    path("change-control", controls.controls_page, name="controls"),
    path("change-control/freezes", controls.start_freeze, name="freeze-start"),
    path("change-control/freezes/<int:freeze_id>/lift", controls.lift_freeze, name="freeze-lift"),
    path("change-control/freezes/<int:freeze_id>/emergency", controls.emergency, name="freeze-emergency"),
    path("change-control/rules", controls.add_rule, name="approval-rule-add"),
    path("change-control/rules/<int:rule_id>/remove", controls.remove_rule, name="approval-rule-remove"),
    path("dependencies", views.dependencies_page, name="dependencies"),
    path("changes", timeline.timeline, name="timeline"),
    path("changes/<int:entry_id>", timeline.change_page, name="timeline-change"),
    path("changes/<int:entry_id>/revert", timeline.revert, name="timeline-revert"),
    path("operations", operations.operation_list, name="operations"),
    path("operations/<int:operation_id>", operations.operation_page, name="operation"),
    path("operations/<int:operation_id>/<action>", operations.steer, name="operation-steer"),
    path("login", login_views.Login.as_view(), name="login"),
    path("login/oidc", login_views.oidc_start, name="oidc-start"),
    path("login/oidc/callback", login_views.oidc_callback, name="oidc-callback"),
    path("logout", accounts.Logout.as_view(), name="logout"),
    path("password", accounts.PasswordChange.as_view(), name="password"),
    path("people", accounts.people_page, name="people"),
    path("people/<int:user_id>", accounts.change_person, name="person"),
    path("tokens", accounts.tokens_page, name="tokens"),
    path("tokens/<int:token_id>", accounts.change_token, name="token"),
    path("tokens/<int:token_id>/revoke", accounts.revoke_token, name="token-revoke"),
    path("audit", accounts.audit_page, name="audit"),
    path("metrics", metrics.metrics, name="metrics"),
    path("metrics/hooks", metrics.hook_metrics, name="hook-metrics"),
    path("metrics/clickhouse", metrics.clickhouse_metrics, name="clickhouse-metrics"),
    path("status/converge", metrics.converge_status, name="converge-status"),
    path("api/v1/", api_urls),
    re_path("^api/", csrf_exempt(login_not_required(lambda request: errors.not_found(request)))),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error

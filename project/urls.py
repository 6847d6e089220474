from django.contrib.auth.decorators import login_not_required
from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt

from modules_app.views import history, hooks, modules, settings
from project import metrics, overview
from project.accounts import login_views
from project.accounts import views as accounts
from project.api import api
from project.operations import views as operations
from project.search import views as search
from project.web import errors
from releases_app.releases import change_views, listing
from releases_app.releases import views as releases
from releases_app.upgrades import graph_views, guard_views

api_urls = api.urls
for route in api_urls[0]:
    login_not_required(route.callback)  # type: ignore[type-var]  # they take a token too, and check for themselves

release_pages = [
    path("values", releases.values_page, name="release-values"),
    path("manifest", releases.manifest_page, name="release-manifest"),
    path("upgrade", change_views.upgrade, name="release-upgrade"),
    path("rollback", change_views.roll_back, name="release-rollback"),
    path("uninstall", change_views.uninstall, name="release-uninstall"),
    path("recover", change_views.recover, name="release-recover"),
    path("guard", guard_views.guard_page, name="release-guard"),
    path("test", change_views.test, name="release-test"),
]

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("status", overview.status, name="status"),
    path("search", search.search_page, name="search"),
    path("modules", modules.module_list, name="modules"),
    path("modules/<name>", modules.module_page, name="module"),
    path("modules/<name>/values", modules.values_page, name="module-values"),
    path("modules/<name>/run", modules.run, name="module-run"),
    path("modules/<name>/changes", history.changes_page, name="module-changes"),
    path("modules/<name>/drift", modules.drift_page, name="module-drift"),
    path("modules/<name>/runs", modules.runs_page, name="module-runs"),
    path("modules/<name>/settings", settings.settings_page, name="module-settings"),
    path("modules/<name>/<str:switch>", settings.switch, name="module-switch"),
    path("hooks", hooks.hook_list, name="hooks"),
    path("hooks/errors", history.error_list, name="hook-errors"),
    path("hooks/queues", hooks.queue_list, name="hook-queues"),
    path("hooks/runs", hooks.run_list, name="hook-runs"),
    path("hooks/runs/<int:run_id>", hooks.run_page, name="hook-run"),
    path("hooks/runs/<int:run_id>/replay", hooks.replay_run, name="hook-replay"),
    path("hooks/snapshots/<int:binding_id>", hooks.snapshot_page, name="hook-snapshot"),
    path("hooks/<int:hook_id>", hooks.hook_page, name="hook"),
    path("releases", listing.release_list, name="releases"),
    path("releases/install", change_views.install, name="release-install"),
    path("releases/about-chart", change_views.chart_about, name="release-chart-about"),
    path("releases/check-values", change_views.check_values, name="release-check-values"),
    path("releases/<cluster>/<namespace>/<name>", releases.release_page, name="release"),
    path("releases/<cluster>/<namespace>/<name>/", include(release_pages)),
    path("releases/<cluster>/<namespace>/<name>/", include("releases_app.inspection.urls")),
    path("", include("releases_app.catalog.urls")),
    path("", include("releases_app.registries.urls")),
    path("", include("releases_app.dogus.urls")),
    path("", include("releases_app.hosts.urls")),
    path("", include("project.clusters.urls")),
    path("", include("project.automation.urls")),
    path("", include("project.controls.urls")),
    path("dependencies", graph_views.dependencies_page, name="dependencies"),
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

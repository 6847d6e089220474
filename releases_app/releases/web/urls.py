from django.urls import include, path

from releases_app.releases.web import change_views, views

release_pages = [
    path("values", views.values_page, name="release-values"),
    path("manifest", views.manifest_page, name="release-manifest"),
    path("upgrade", change_views.upgrade, name="release-upgrade"),
    path("rollback", change_views.roll_back, name="release-rollback"),
    path("uninstall", change_views.uninstall, name="release-uninstall"),
    path("recover", change_views.recover, name="release-recover"),
    path("repair-record", change_views.repair_record, name="release-repair-record"),
    path("guard", change_views.guard_page, name="release-guard"),
    path("test", change_views.test, name="release-test"),
    path("objects", views.object_list, name="release-objects"),
    path("objects/<kind>/<object_name>", views.object_page, name="release-object"),
    path("objects/<kind>/<object_name>/logs", views.log_page, name="release-object-logs"),
    path("computed-values", views.computed_values_page, name="release-values-computed"),
    path("hooks", views.hooks_page, name="release-hooks"),
    path("compare", views.compare_page, name="release-compare"),
    path("changes", views.changes_page, name="release-changes"),
    path("drift", views.drift_page, name="release-drift"),
    path("repair", change_views.repair_page, name="release-drift-repair"),
]
urlpatterns = [
    path("releases", views.release_list, name="releases"),
    path("releases/install", change_views.install, name="release-install"),
    path("releases/about-chart", change_views.chart_about, name="release-chart-about"),
    path("releases/check-values", change_views.check_values, name="release-check-values"),
    path("releases/<cluster>/<namespace>/<name>", views.release_page, name="release"),
    path("releases/<cluster>/<namespace>/<name>/", include(release_pages)),
]

from django.urls import path

from releases_app.inspection import history_views, views

urlpatterns = [
    path("objects", views.object_list, name="release-objects"),
    path("objects/<kind>/<object_name>", views.object_page, name="release-object"),
    path("objects/<kind>/<object_name>/logs", views.log_page, name="release-object-logs"),
    path("computed-values", views.computed_values_page, name="release-values-computed"),
    path("hooks", views.hooks_page, name="release-hooks"),
    path("compare", views.compare_page, name="release-compare"),
    path("changes", history_views.changes_page, name="release-changes"),
    path("drift", views.drift_page, name="release-drift"),
    path("repair", views.repair_page, name="release-drift-repair"),
]

from django.urls import path

from releases_app.installations.web import change_views, views

ONE = "installations/<namespace>/<name>"

urlpatterns = [
    path("installations", views.installation_list, name="installations"),
    path("installations/new", change_views.edit, name="installation-new"),
    path("installations/check", change_views.check_manifest, name="installation-check"),
    path("installations/templates", views.template_list, name="installation-templates"),
    path(ONE, views.installation_page, name="installation"),
    path(f"{ONE}/manifest", views.manifest_page, name="installation-manifest"),
    path(f"{ONE}/edit", change_views.edit, name="installation-edit"),
    path(f"{ONE}/hosts/<stateful_set>", views.host_page, name="installation-host"),
    path(f"{ONE}/hosts/<stateful_set>/logs", views.log_page, name="installation-host-logs"),
    *(
        path(f"{ONE}/{word}", change_views.confirm, {"action": action}, name=f"installation-{word}")
        for word, action in change_views.ACTIONS.items()
    ),
]

from django.urls import path

from releases_app.dogus import views, views_changes

urlpatterns = [
    path("dogus", views.dogu_list, name="dogus"),
    path("dogus/install", views_changes.install, name="dogu-install"),
    path("dogus/<namespace>/<name>", views.dogu_page, name="dogu"),
    path("dogus/<namespace>/<name>/upgrade", views_changes.upgrade, name="dogu-upgrade"),
    path("dogus/<namespace>/<name>/delete", views_changes.delete, name="dogu-delete"),
    path("dogus/<namespace>/<name>/retry", views_changes.retry, name="dogu-retry"),
]

from django.urls import path

from releases_app.dogus.web import views

urlpatterns = [
    path("dogus", views.dogu_list, name="dogus"),
    path("dogus/install", views.install, name="dogu-install"),
    path("dogus/<namespace>/<name>", views.dogu_page, name="dogu"),
    path("dogus/<namespace>/<name>/upgrade", views.upgrade, name="dogu-upgrade"),
    path("dogus/<namespace>/<name>/delete", views.delete, name="dogu-delete"),
    path("dogus/<namespace>/<name>/retry", views.retry, name="dogu-retry"),
]

from django.urls import path

from releases_app.registries.web import views

urlpatterns = [
    path("registries", views.registry_list, name="registries"),
    path("registries/<name>", views.registry_page, name="registry"),
    path("registries/<name>/renew", views.renew, name="registry-renew"),
    path("registries/<name>/delete", views.delete, name="registry-delete"),
]

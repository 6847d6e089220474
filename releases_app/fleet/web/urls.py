from django.urls import path

from releases_app.fleet.web import views

urlpatterns = [
    path("fleet", views.fleet_page, name="fleet"),
    path("compare", views.compare_page, name="fleet-compare"),
]

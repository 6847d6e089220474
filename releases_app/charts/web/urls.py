from django.urls import path

from releases_app.charts.web import repository_views, views

urlpatterns = [
    path("charts", views.chart_list, name="charts"),
    path("charts/uploads", views.upload_page, name="chart-upload"),
    path("charts/uploads/<name>/delete", views.delete_upload, name="chart-delete"),
    path("charts/<repository>/<name>", views.chart_page, name="chart"),
    path("repositories", repository_views.repository_list, name="repositories"),
    path("repositories/-/add", repository_views.add_repository, name="repository-add"),
    path("repositories/<name>", repository_views.repository_page, name="repository"),
    path("repositories/<name>/refresh", repository_views.refresh_repository, name="repository-refresh"),
    path("repositories/<name>/delete", repository_views.delete_repository, name="repository-delete"),
]

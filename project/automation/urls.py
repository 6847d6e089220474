from django.urls import path

from project.automation import views

urlpatterns = [
    path("notifications", views.endpoint_list, name="notifications"),
    path("notifications/<name>", views.endpoint_page, name="notification"),
    path("notifications/<name>/test", views.send_test, name="notification-test"),
    path("notifications/<name>/delete", views.delete, name="notification-delete"),
]

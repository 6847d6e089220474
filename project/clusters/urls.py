from django.urls import path

from project.clusters import views

urlpatterns = [
    path("clusters", views.cluster_list, name="clusters"),
    path("clusters/<name>", views.cluster_page, name="cluster"),
    path("clusters/<name>/remove", views.remove, name="cluster-remove"),
]

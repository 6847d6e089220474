from django.urls import path

from releases_app.stacks.web import change_views, views

urlpatterns = [
    path("stacks", views.stack_list, name="stacks"),
    path("stacks/<name>", views.stack_page, name="stack"),
    path("stacks/<name>/forget", change_views.forget, name="stack-forget"),
    path("promote", change_views.promote, name="promote"),
    path("rollouts/<int:operation_id>/undo", change_views.undo, name="rollout-undo"),
]

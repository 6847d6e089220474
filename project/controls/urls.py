from django.urls import path

from project.controls import views

urlpatterns = [
    path("change-control", views.controls_page, name="controls"),
    path("change-control/freezes", views.start_freeze, name="freeze-start"),
    path("change-control/freezes/<int:freeze_id>/lift", views.lift_freeze, name="freeze-lift"),
    path("change-control/freezes/<int:freeze_id>/emergency", views.emergency, name="freeze-emergency"),
    path("change-control/rules", views.add_rule, name="approval-rule-add"),
    path("change-control/rules/<int:rule_id>/remove", views.remove_rule, name="approval-rule-remove"),
]

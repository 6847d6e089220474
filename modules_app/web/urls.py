from django.urls import path

from modules_app.web.views import hooks, modules, settings, sources

urlpatterns = [
    path("modules", modules.module_list, name="modules"),
    path("modules/<name>", modules.module_page, name="module"),
    path("modules/<name>/values", modules.values_page, name="module-values"),
    path("modules/<name>/run", modules.run, name="module-run"),
    path("modules/<name>/changes", modules.changes_page, name="module-changes"),
    path("modules/<name>/drift", modules.drift_page, name="module-drift"),
    path("modules/<name>/runs", modules.runs_page, name="module-runs"),
    path("modules/<name>/settings", settings.settings_page, name="module-settings"),
    path("modules/<name>/<str:switch>", settings.switch, name="module-switch"),
    path("module-sources", sources.source_list, name="module-sources"),
    path("module-sources/<name>", sources.source_page, name="module-source"),
    path("module-sources/<name>/upgrade", sources.upgrade, name="module-source-upgrade"),
    path("module-sources/<name>/rollback", sources.rollback, name="module-source-rollback"),
    path("hooks", hooks.hook_list, name="hooks"),
    path("hooks/errors", hooks.error_list, name="hook-errors"),
    path("hooks/queues", hooks.queue_list, name="hook-queues"),
    path("hooks/runs", hooks.run_list, name="hook-runs"),
    path("hooks/runs/<int:run_id>", hooks.run_page, name="hook-run"),
    path("hooks/runs/<int:run_id>/replay", hooks.replay_run, name="hook-replay"),
    path("hooks/snapshots/<int:binding_id>", hooks.snapshot_page, name="hook-snapshot"),
    path("hooks/<int:hook_id>", hooks.hook_page, name="hook"),
]

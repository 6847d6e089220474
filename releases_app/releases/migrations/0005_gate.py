from typing import Any

from django.db import migrations, models


def update_operations(apps: Any, schema_editor: Any) -> None:
    """An install or rollback that was requested without a health gate has no step for one."""
    open_ended = apps.get_model("operations", "Operation").objects.exclude(state="succeeded")
    for operation in open_ended.filter(kind__in=("release.install", "release.rollback")).only("request").iterator():
        operation.request["wait"] = False
        operation.save(update_fields=["request"])
    for operation in open_ended.filter(kind="release.upgrade").only("memo").iterator():
        if operation.memo.get("undone_as"):
            operation.memo["is_spent"] = "It was rolled back, so it cannot go on. Request the upgrade again."
            operation.save(update_fields=["memo"])


class Migration(migrations.Migration):
    dependencies = [
        ("operations", "0004_change_control"),
        ("releases", "0004_declaration"),
    ]

    operations = [
        migrations.AddField(
            model_name="release",
            name="gate",
            field=models.CharField(blank=True, default="", max_length=63),
        ),
        migrations.AddField(
            model_name="release",
            name="gate_failure",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="revision",
            name="gate",
            field=models.CharField(blank=True, default="", max_length=63),
        ),
        migrations.AddField(
            model_name="revision",
            name="gate_failure",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.RunPython(update_operations, migrations.RunPython.noop),
    ]

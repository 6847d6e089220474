from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("modules", "0005_module_sdk"),
    ]

    operations = [
        migrations.AddField(
            model_name="binding",
            name="uncounted",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="hookrun",
            name="uncounted",
            field=models.JSONField(null=True),
        ),
        migrations.AddIndex(
            model_name="hookrun",
            index=models.Index(
                condition=models.Q(("uncounted__isnull", False)), fields=["id"], name="uncounted_hook_runs"
            ),
        ),
    ]

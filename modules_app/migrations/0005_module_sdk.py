from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    dependencies = [
        ("modules", "0004_not_applied"),
    ]

    operations = [
        migrations.AddField(
            model_name="hook",
            name="arguments",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="hook",
            name="executable",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="hook",
            name="passed",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="hook",
            name="remark",
            field=project.storage.fields.EncryptedField(default=str),
        ),
    ]

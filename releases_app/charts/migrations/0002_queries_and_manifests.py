import django.db.models.deletion
from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="repository",
            name="failures",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="repository",
            name="query",
            field=project.storage.fields.EncryptedField(null=True),
        ),
        migrations.AddField(
            model_name="repository",
            name="retry_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.CreateModel(
            name="KnownManifest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("chart", models.CharField(max_length=250)),
                ("digest", models.CharField(max_length=71)),
                ("fields", models.JSONField(default=dict)),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="catalog.repository"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("repository", "chart", "digest"), name="one_row_per_manifest")
                ],
            },
        ),
    ]

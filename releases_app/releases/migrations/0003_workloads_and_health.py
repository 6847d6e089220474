from typing import Any

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models


def reread_records(apps: Apps, schema_editor: Any) -> None:
    """The mirror skips records that it has seen, and would not learn of their workloads."""
    apps.get_model("releases", "Revision").objects.exclude(status="superseded").update(resource_version="")


class Migration(migrations.Migration):
    dependencies = [
        ("clusters", "0002_registered_clusters"),
        ("releases", "0002_owners_and_sources"),
    ]

    operations = [
        migrations.AddField(
            model_name="release",
            name="health",
            field=models.CharField(blank=True, default="", max_length=20),
        ),
        migrations.AddField(
            model_name="release",
            name="health_reason",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="release",
            name="workloads",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="revision",
            name="workloads",
            field=models.JSONField(default=list),
        ),
        migrations.CreateModel(
            name="Workload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("release_namespace", models.CharField(max_length=63)),
                ("release_name", models.CharField(max_length=253)),
                ("health", models.CharField(max_length=20)),
                ("health_reason", models.TextField(blank=True)),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="clusters.cluster")),
            ],
            options={
                "indexes": [
                    models.Index(fields=["cluster", "release_namespace", "release_name"], name="workloads_of_release")
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "kind", "namespace", "name"), name="one_row_per_workload"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="WorkloadListing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("error", models.TextField(blank=True)),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="clusters.cluster")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("cluster", "kind", "namespace"), name="one_row_per_listing")
                ],
            },
        ),
        migrations.RunPython(reread_records, migrations.RunPython.noop),
    ]

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("clusters", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ChartArchive",
            fields=[
                ("digest", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("content", project.storage.fields.EncryptedField(default=str)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Release",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("revision", models.PositiveIntegerField()),
                ("status", models.CharField(max_length=63)),
                ("chart", models.TextField(blank=True)),
                ("chart_version", models.TextField(blank=True)),
                ("app_version", models.TextField(blank=True)),
                ("description", models.TextField(blank=True)),
                ("updated_at", models.DateTimeField()),
                ("module", models.CharField(blank=True, max_length=63)),
                ("damage", models.TextField(blank=True)),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="clusters.cluster")),
            ],
            options={
                "ordering": ["namespace", "name"],
                "constraints": [
                    models.UniqueConstraint(fields=("cluster", "namespace", "name"), name="one_row_per_release")
                ],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("revision", models.PositiveIntegerField()),
                ("status", models.CharField(max_length=63)),
                ("chart", models.TextField(blank=True)),
                ("chart_version", models.TextField(blank=True)),
                ("app_version", models.TextField(blank=True)),
                ("description", models.TextField(blank=True)),
                ("updated_at", models.DateTimeField()),
                ("module", models.CharField(blank=True, max_length=63)),
                ("damage", models.TextField(blank=True)),
                ("resource_version", models.CharField(max_length=100)),
                ("uid", models.CharField(max_length=40)),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="clusters.cluster")),
            ],
            options={
                "ordering": ["-revision"],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "namespace", "name", "revision"), name="one_row_per_revision"
                    )
                ],
            },
        ),
    ]

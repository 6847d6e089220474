import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("clusters", "0004_configured_clusters"),
        ("operations", "0009_fill_claims"),
    ]

    operations = [
        migrations.CreateModel(
            name="Stack",
            fields=[
                ("name", models.CharField(max_length=63, primary_key=True, serialize=False)),
                ("stages", models.JSONField(default=list)),
                ("applied_by", models.CharField(max_length=200)),
                ("applied_at", models.DateTimeField()),
                ("is_forgotten", models.BooleanField(default=False)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Rollout",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("target", models.CharField(db_index=True, max_length=400)),
                ("title", models.TextField()),
                ("stack", models.CharField(blank=True, max_length=63)),
                ("undoes", models.BigIntegerField(null=True)),
                ("stages", models.JSONField()),
                ("on_failure", models.CharField(blank=True, max_length=10)),
                ("places", models.JSONField(default=list)),
                ("notes", models.JSONField(default=list)),
                ("admin_only", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "operation",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rollout",
                        to="operations.operation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Placement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stage", models.TextField(blank=True)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("chart", models.TextField(blank=True)),
                ("has_passed", models.BooleanField(default=False)),
                ("cluster", models.CharField(max_length=63)),
                ("action", models.CharField(max_length=10)),
                ("from_chart", models.TextField(blank=True)),
                ("after", models.JSONField(default=list)),
                ("is_removal", models.BooleanField(default=False)),
                ("basis", models.CharField(blank=True, max_length=40)),
                ("has_tests", models.BooleanField(default=False)),
                ("needs_labels", models.BooleanField(default=False)),
                ("hazard", models.TextField(blank=True)),
                ("wish", project.storage.fields.EncryptedField(default=dict)),
                ("plan", project.storage.fields.EncryptedField(default=dict)),
                ("request", project.storage.fields.EncryptedField(default=dict)),
                ("lanes", models.JSONField(default=dict)),
                ("writer", models.CharField(blank=True, max_length=32)),
                ("turn", models.BigIntegerField(null=True)),
                ("outcome", models.CharField(blank=True, max_length=12)),
                (
                    "operation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="operations.operation",
                    ),
                ),
                (
                    "test",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="operations.operation",
                    ),
                ),
                (
                    "undo",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="operations.operation",
                    ),
                ),
                (
                    "rollout",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="placements", to="stacks.rollout"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stage", models.TextField(blank=True)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("chart", models.TextField(blank=True)),
                ("has_passed", models.BooleanField(default=False)),
                ("fingerprint", models.CharField(max_length=40)),
                ("values_from", models.JSONField(default=list)),
                ("drift", models.JSONField(default=list)),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="clusters.cluster")),
                (
                    "stack",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="members", to="stacks.stack"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(fields=("cluster", "namespace", "name"), name="one_stack_per_release")
                ],
            },
        ),
    ]

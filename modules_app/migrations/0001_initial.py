import django.db.models.deletion
from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("operations", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Global",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("file_values", project.storage.fields.EncryptedField(default=dict)),
                ("config_values", project.storage.fields.EncryptedField(default=dict)),
                ("config_is_known", models.BooleanField(default=False)),
                ("config_error", project.storage.fields.EncryptedField(default=str)),
                ("patches", project.storage.fields.EncryptedField(default=list)),
                ("started_in", models.PositiveIntegerField(default=0)),
                ("epoch", models.PositiveIntegerField(default=1)),
                ("reloads", models.PositiveIntegerField(default=0)),
                ("reloaded_with", models.CharField(blank=True, max_length=40)),
                ("root_values", project.storage.fields.EncryptedField(default=dict)),
                ("hook_files", models.CharField(blank=True, max_length=40)),
                ("enabled_modules", models.JSONField(default=list)),
                ("config_keys", models.JSONField(default=list)),
                ("keys_vanished", models.BooleanField(default=False)),
                ("config_writes", models.PositiveIntegerField(default=0)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Module",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("file_values", project.storage.fields.EncryptedField(default=dict)),
                ("config_values", project.storage.fields.EncryptedField(default=dict)),
                ("config_is_known", models.BooleanField(default=False)),
                ("config_error", project.storage.fields.EncryptedField(default=str)),
                ("patches", project.storage.fields.EncryptedField(default=list)),
                ("started_in", models.PositiveIntegerField(default=0)),
                ("name", models.CharField(max_length=255, unique=True)),
                ("order", models.PositiveIntegerField()),
                ("path", models.TextField(blank=True)),
                ("files", models.CharField(blank=True, max_length=40)),
                ("requires", models.JSONField(default=list)),
                ("problem", project.storage.fields.EncryptedField(default=str)),
                ("file_flag", models.BooleanField(null=True)),
                ("file_flag_source", models.TextField(blank=True)),
                ("config_flag", models.BooleanField(null=True)),
                ("in_maintenance", models.BooleanField(default=False)),
                ("enabled", models.BooleanField(null=True)),
                ("flag_source", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                ("script_error", project.storage.fields.EncryptedField(default=str)),
                ("removal_is_asked", models.BooleanField(default=False)),
                (
                    "phase",
                    models.CharField(
                        choices=[
                            ("Disabled", "Disabled"),
                            ("Startup", "Startup"),
                            ("CanRunHelm", "Can Run Helm"),
                            ("Ready", "Ready"),
                            ("Deleting", "Deleting"),
                        ],
                        default="Disabled",
                        max_length=30,
                    ),
                ),
                ("requested_with", models.JSONField(default=dict)),
                (
                    "operation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="operations.operation",
                    ),
                ),
            ],
            options={
                "ordering": ["order", "name"],
            },
        ),
        migrations.CreateModel(
            name="Hook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("path", models.TextField()),
                ("loaded_from", models.CharField(blank=True, max_length=40)),
                ("config", models.JSONField(default=dict)),
                ("error", project.storage.fields.EncryptedField(default=str)),
                ("failed_in", models.CharField(blank=True, max_length=200)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("failing_since", models.DateTimeField(null=True)),
                ("last_run_at", models.DateTimeField(null=True)),
                (
                    "last_operation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="operations.operation",
                    ),
                ),
                (
                    "module",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="hooks",
                        to="modules.module",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
    ]

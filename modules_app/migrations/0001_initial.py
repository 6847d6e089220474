import django.db.models.deletion
import django.utils.timezone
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
                ("file_values", project.storage.fields.EncryptedField(default=list)),
                ("schemas", project.storage.fields.EncryptedField(default=dict)),
                ("config_values", project.storage.fields.EncryptedField(default=dict)),
                ("config_is_known", models.BooleanField(default=False)),
                ("config_error", project.storage.fields.EncryptedField(default=str)),
                ("patches", project.storage.fields.EncryptedField(default=list)),
                ("met_in_secrets", project.storage.fields.EncryptedField(default=list)),
                ("epoch", models.PositiveIntegerField(default=1)),
                ("reloads", models.PositiveIntegerField(default=0)),
                ("reloads_served", models.PositiveIntegerField(default=0)),
                ("reloaded_with", models.CharField(blank=True, max_length=40)),
                ("is_settled", models.BooleanField(default=False)),
                ("is_observing", models.BooleanField(default=False)),
                ("converged_in", models.PositiveIntegerField(default=0)),
                ("root_values", project.storage.fields.EncryptedField(default=dict)),
                ("hook_files", models.CharField(blank=True, max_length=40)),
                ("enabled_modules", models.JSONField(default=list)),
                ("config_keys", models.JSONField(default=list)),
                ("something_vanished", models.BooleanField(default=False)),
                ("config_writes", models.PositiveIntegerField(default=0)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Hook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("owner", models.CharField(db_index=True, max_length=300)),
                ("name", models.TextField()),
                ("path", models.TextField()),
                ("loaded_from", models.CharField(blank=True, max_length=40)),
                ("config", models.JSONField(default=dict)),
                ("started_as", models.CharField(blank=True, max_length=60)),
                ("tokens_full_at", models.DateTimeField(null=True)),
                ("error", project.storage.fields.EncryptedField(default=str)),
                ("failed_in", models.CharField(blank=True, max_length=300)),
                ("is_stuck", models.BooleanField(default=False)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("failing_since", models.DateTimeField(null=True)),
                ("last_run_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Binding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("family", models.CharField(max_length=12)),
                ("position", models.PositiveIntegerField()),
                ("spec", models.JSONField()),
                ("activated_as", models.CharField(blank=True, max_length=60)),
                ("generation", models.PositiveIntegerField(default=0)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("idle", "Idle"),
                            ("listing", "Listing"),
                            ("failed", "Failed"),
                            ("active", "Active"),
                            ("disabled", "Disabled"),
                        ],
                        default="idle",
                        max_length=12,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("is_stuck", models.BooleanField(default=False)),
                ("kind", models.CharField(blank=True, max_length=253)),
                ("has_snapshot", models.BooleanField(default=False)),
                (
                    "hook",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="bindings", to="modules.hook"
                    ),
                ),
            ],
            options={
                "ordering": ["family", "position"],
            },
        ),
        migrations.CreateModel(
            name="HookRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("owner", models.CharField(max_length=300)),
                ("hook", models.TextField()),
                ("trigger", models.TextField()),
                ("queue", models.TextField(blank=True)),
                ("replay_of", models.PositiveBigIntegerField(null=True)),
                ("state", models.CharField(max_length=12)),
                ("error", project.storage.fields.EncryptedField(default=str)),
                ("started_at", models.DateTimeField()),
                ("seconds", models.FloatField(null=True)),
                ("exit_code", models.IntegerField(null=True)),
                ("user_seconds", models.FloatField(null=True)),
                ("system_seconds", models.FloatField(null=True)),
                ("max_rss_bytes", models.PositiveBigIntegerField(null=True)),
                ("inputs", project.storage.fields.EncryptedField(default=dict)),
                ("secret_bindings", models.JSONField(default=list)),
                ("secrets", project.storage.fields.EncryptedField(default=list)),
                ("output", project.storage.fields.EncryptedField(default=str)),
                ("effects", project.storage.fields.EncryptedField(default=dict)),
                ("changed", project.storage.fields.EncryptedField(default=list)),
                (
                    "operation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="hook_runs",
                        to="operations.operation",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Module",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("file_values", project.storage.fields.EncryptedField(default=list)),
                ("schemas", project.storage.fields.EncryptedField(default=dict)),
                ("config_values", project.storage.fields.EncryptedField(default=dict)),
                ("config_is_known", models.BooleanField(default=False)),
                ("config_error", project.storage.fields.EncryptedField(default=str)),
                ("patches", project.storage.fields.EncryptedField(default=list)),
                ("met_in_secrets", project.storage.fields.EncryptedField(default=list)),
                ("name", models.CharField(max_length=255, unique=True)),
                ("order", models.PositiveIntegerField()),
                ("path", models.TextField(blank=True)),
                ("files", models.CharField(blank=True, max_length=40)),
                ("requires", models.JSONField(default=list)),
                ("repairs_drift", models.BooleanField(null=True)),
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
                            ("WaitForSynchronization", "Wait For Synchronization"),
                            ("CanRunHelm", "Can Run Helm"),
                            ("Ready", "Ready"),
                            ("Deleting", "Deleting"),
                        ],
                        default="Disabled",
                        max_length=30,
                    ),
                ),
                ("requested_with", models.JSONField(default=dict)),
                ("awaited_from", models.PositiveBigIntegerField(null=True)),
                ("crds_installed_with", models.CharField(blank=True, max_length=40)),
                ("renders_as", models.CharField(blank=True, max_length=40)),
                ("drift", project.storage.fields.EncryptedField(default=list)),
                ("drift_checked_at", models.DateTimeField(null=True)),
                ("would_change", models.JSONField(null=True)),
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
        migrations.AddField(
            model_name="hook",
            name="module",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="hooks", to="modules.module"
            ),
        ),
        migrations.CreateModel(
            name="Series",
            fields=[
                ("key", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("name", models.CharField(db_index=True, max_length=200)),
                ("type", models.CharField(max_length=10)),
                ("labels", models.JSONField()),
                ("value", models.FloatField(default=0)),
                ("buckets", models.JSONField(default=list)),
                ("group", models.CharField(blank=True, db_index=True, max_length=300)),
                ("is_written_by_hook", models.BooleanField(default=False)),
                (
                    "hook",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="modules.hook"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SnapshotEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("name", models.CharField(max_length=1000)),
                ("uid", models.CharField(max_length=100)),
                ("checksum", models.CharField(max_length=40)),
                ("entry", project.storage.fields.EncryptedField(default=dict)),
                (
                    "binding",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="entries", to="modules.binding"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("lane", models.CharField(max_length=320)),
                ("type", models.CharField(max_length=16)),
                ("summary", models.TextField()),
                ("event", project.storage.fields.EncryptedField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "binding",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="modules.binding"
                    ),
                ),
                (
                    "hook",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="modules.hook"
                    ),
                ),
                (
                    "operation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="tasks",
                        to="operations.operation",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddConstraint(
            model_name="binding",
            constraint=models.UniqueConstraint(fields=("hook", "family", "position"), name="one_row_per_binding"),
        ),
        migrations.AddIndex(
            model_name="hookrun",
            index=models.Index(fields=["owner", "hook"], name="modules_hoo_owner_12af53_idx"),
        ),
        migrations.AddConstraint(
            model_name="snapshotentry",
            constraint=models.UniqueConstraint(fields=("binding", "namespace", "name"), name="one_entry_per_object"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["lane", "id"], name="modules_tas_lane_899a36_idx"),
        ),
    ]

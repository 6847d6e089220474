import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("operations", "0007_previews_and_questions")]

    operations = [
        migrations.AddField("operation", "child_key", models.CharField(blank=True, max_length=400)),
        migrations.AddField("operation", "topics", models.JSONField(default=dict)),
        migrations.AddField("operation", "offered_at", models.DateTimeField(null=True)),
        migrations.AddField("operation", "tier", models.CharField(default="work", max_length=10)),
        migrations.AddField("operation", "share", models.CharField(blank=True, max_length=400)),
        migrations.AddField("operation", "runs_in", models.CharField(blank=True, max_length=20)),
        migrations.RemoveField("operation", "has_waited"),
        migrations.AddIndex("operation", models.Index(fields=["pool", "offered_at"], name="offered_operations")),
        migrations.CreateModel(
            name="Renewal",
            fields=[
                ("lease", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("lane", models.TextField()),
                ("is_exclusive", models.BooleanField()),
                ("place", models.BigIntegerField()),
                (
                    "operation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="claims",
                        to="operations.operation",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("operation", "lane"), name="one_claim_per_lane")],
                "indexes": [
                    models.Index(fields=["lane", "place"], name="claims_in_order"),
                    models.Index(fields=["lane", "is_exclusive", "place"], name="claims_by_mode"),
                ],
            },
        ),
    ]

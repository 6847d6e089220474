import django.db.models.deletion
from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    dependencies = [
        ("clusters", "0004_configured_clusters"),
        ("releases", "0006_stacks"),
    ]

    operations = [
        migrations.CreateModel(
            name="DriftedObject",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("key", models.CharField(max_length=40)),
                ("revision", models.PositiveIntegerField()),
                ("label", models.TextField()),
                ("state", models.CharField(max_length=10)),
                ("seen", project.storage.fields.EncryptedField(default=dict)),
                ("paths", project.storage.fields.EncryptedField(default=list)),
                ("edited_at", models.DateTimeField(null=True)),
                ("manner", models.CharField(max_length=40)),
                ("repeats", models.PositiveIntegerField(default=0)),
                ("recorded_at", models.DateTimeField()),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="clusters.cluster")),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "namespace", "name", "key"), name="one_row_per_drifted_object"
                    )
                ],
            },
        ),
    ]

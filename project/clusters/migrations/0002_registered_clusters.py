import django.db.models.deletion
from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    dependencies = [
        ("clusters", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Credentials",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="clusters.cluster",
                    ),
                ),
                ("kubeconfig", project.storage.fields.EncryptedField(default=dict)),
            ],
        ),
        migrations.AddField(
            model_name="cluster",
            name="fallback_namespace",
            field=models.CharField(blank=True, default="", max_length=63),
        ),
        migrations.AddField(
            model_name="cluster",
            name="generation",
            field=models.CharField(blank=True, default="", max_length=32),
        ),
        migrations.AddField(
            model_name="cluster",
            name="namespaces",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="cluster",
            name="unread",
            field=models.JSONField(default=dict),
        ),
    ]

from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    dependencies = [
        ("modules", "0007_due_modules"),
    ]

    operations = [
        migrations.CreateModel(
            name="InstalledVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.CharField(max_length=63, unique=True)),
                ("record", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="SourceTree",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.CharField(max_length=63)),
                ("digest", models.CharField(max_length=71)),
                ("revision", models.CharField(max_length=71)),
                ("archive", project.storage.fields.EncryptedField(default=str)),
                ("fetched_at", models.DateTimeField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("source", "digest"), name="one_tree_per_digest")],
            },
        ),
        migrations.AddField(
            model_name="module",
            name="dropped_by",
            field=models.TextField(blank=True, default=""),
        ),
    ]

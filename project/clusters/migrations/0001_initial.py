from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("name", models.CharField(max_length=63, primary_key=True, serialize=False)),
                ("context", models.TextField(blank=True)),
                ("server", models.TextField(blank=True)),
                ("version", models.CharField(blank=True, max_length=100)),
                ("error", models.TextField(blank=True)),
                ("stale_since", models.DateTimeField(null=True)),
                ("listed_at", models.DateTimeField(null=True)),
                ("is_sandbox", models.BooleanField(default=False)),
                ("simulated_reason", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
    ]

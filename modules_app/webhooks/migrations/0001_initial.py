from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="Announcement",
            fields=[
                ("port", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("client_config", models.JSONField()),
            ],
        ),
    ]

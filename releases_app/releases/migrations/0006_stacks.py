from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("releases", "0005_gate"),
    ]

    operations = [
        migrations.AddField(
            model_name="release",
            name="declared",
            field=models.CharField(blank=True, default="", max_length=63),
        ),
        migrations.AddField(
            model_name="release",
            name="stack",
            field=models.CharField(blank=True, default="", max_length=63),
        ),
        migrations.AddField(
            model_name="revision",
            name="declared",
            field=models.CharField(blank=True, default="", max_length=63),
        ),
        migrations.AddField(
            model_name="revision",
            name="stack",
            field=models.CharField(blank=True, default="", max_length=63),
        ),
    ]

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("modules", "0003_history"),
    ]

    operations = [
        migrations.AddField(
            model_name="global",
            name="overridden",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="hook",
            name="content",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="module",
            name="not_applied",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="module",
            name="overridden",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="module",
            name="stopped_in",
            field=models.PositiveBigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="module",
            name="warnings",
            field=models.JSONField(default=list),
        ),
    ]

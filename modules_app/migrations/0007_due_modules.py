from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("modules", "0006_uncounted"),
    ]

    operations = [
        migrations.AddField(
            model_name="global",
            name="is_all_due",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="module",
            name="is_edited",
            field=models.BooleanField(default=False),
        ),
    ]

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("clusters", "0003_labels")]

    operations = [
        migrations.AddField(model_name="cluster", name="is_configured", field=models.BooleanField(default=False))
    ]

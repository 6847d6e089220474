from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("clusters", "0002_registered_clusters")]

    operations = [migrations.AddField(model_name="cluster", name="labels", field=models.JSONField(default=dict))]

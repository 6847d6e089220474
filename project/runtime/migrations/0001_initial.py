from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Instance",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key_check", models.CharField(max_length=64)),
                ("controller", models.CharField(blank=True, max_length=300)),
                ("controller_until", models.DateTimeField(null=True)),
            ],
        ),
    ]

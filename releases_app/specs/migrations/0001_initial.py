from django.db import migrations, models

import project.storage.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="LastSeen",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("target", models.CharField(max_length=400, unique=True)),
                ("namespace", models.CharField(max_length=63)),
                ("uid", models.CharField(max_length=40)),
                ("generation", models.BigIntegerField()),
                ("is_going", models.BooleanField(default=False)),
                ("manifest", project.storage.fields.EncryptedField(default=dict)),
            ],
        ),
    ]

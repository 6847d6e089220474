from typing import Any

from django.db import migrations, models
from django.utils import timezone


def fill(apps: Any, schema_editor: Any) -> None:
    operations, claim = apps.get_model("operations", "Operation").objects, apps.get_model("operations", "Claim")
    operations.filter(state="queued", reason__startswith="Behind operation ").update(reason="")
    holding = models.Q(holds_lanes=True, state__in=("queued", "running", "waiting", "paused"))
    claiming = operations.filter(holding | models.Q(state="queued", reason=""))
    claim.objects.bulk_create(
        claim(operation_id=operation, lane=lane, is_exclusive=is_exclusive, place=-operation if holds else operation)
        for operation, lanes, holds in claiming.values_list("id", "lanes", "holds_lanes")
        for lane, is_exclusive in lanes.items()
    )
    # Each looks again, and thereby names the topics that it waits on.
    operations.filter(state="waiting", needs_approval=False, wake_at=None).update(wake_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("operations", "0008_claims")]

    operations = [migrations.RunPython(fill)]

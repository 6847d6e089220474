"""The model of a kept preview gets that name, and questions that were stored without a type get one."""

from typing import Any

from django.db import migrations, models

from project.operations.planning import listed


def _typed(operation: Any) -> dict[str, Any]:
    """Its name stays, and so does its `wait_id`. Its text says what approving and skipping do."""
    name = operation.question.get("name", "")
    skip = {"label": "Skip"} if operation.question.get("skippable") else None
    if not (operation.awaits_second_person or name.startswith(("losses/", "destroy-"))):
        return {"type": "other", "name": name, "approve": {"label": "Approve"}, "skip": skip}
    lost = [{field: each[field] for field in ("kind", "name", "reason")} for each in operation.plan.get("losses", ())]
    names = listed(f"{each['kind']} {each['name']}" for each in lost)
    confirm = f"Destroy {f'the data of {names}' if names else 'this data'}? It cannot be brought back."
    if not operation.awaits_second_person:
        approve = {"label": "Destroy the data", "confirm": confirm}
        return {"type": "loss", "name": name, "approve": approve, "skip": skip, "losses": lost}
    destroying = {"label": "Approve this plan and destroy the data", "confirm": confirm}
    approve = destroying if lost else {"label": "Approve this plan"}
    return {"type": "plan", "name": name, "approve": approve, "losses": lost}


def type_questions(apps: Any, schema_editor: Any) -> None:
    operations = apps.get_model("operations", "Operation").objects.using(schema_editor.connection.alias)
    asking = operations.filter(models.Q(needs_approval=True) | ~models.Q(question={}))
    for operation in asking.only("question", "awaits_second_person"):
        if "type" not in operation.question:
            operation.question = _typed(operation)
            operation.save(update_fields=["question"])


class Migration(migrations.Migration):
    dependencies = [("operations", "0006_typed_forms")]

    operations = [
        migrations.AlterModelTable("plan", "operations_plan"),
        migrations.RenameModel("Plan", "Preview"),
        migrations.RunPython(type_questions, migrations.RunPython.noop),
    ]

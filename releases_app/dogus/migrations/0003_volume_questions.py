"""The question whether to delete a data volume is named after its loss, as every such question is."""

from typing import Any

from django.db import migrations

from project.operations.planning import loss_id


def rename_questions(apps: Any, schema_editor: Any) -> None:
    operations = apps.get_model("operations", "Operation").objects.using(schema_editor.connection.alias)
    for operation in operations.filter(kind="dogu.delete-volume", finished_at=None):
        question = f"losses/{loss_id(operation.request['claim'])}"
        if operation.question:
            operation.question["name"] = question
        approver = operation.request.get("approved_by") or operation.approvals.get("volume")
        operation.approvals = {question: approver} if approver else {}
        operation.save(update_fields=["question", "approvals"])


class Migration(migrations.Migration):
    dependencies = [("dogus", "0002_held_states"), ("operations", "0004_change_control")]
    run_before = [("operations", "0007_previews_and_questions")]  # which tells a loss by the question's name

    operations = [migrations.RunPython(rename_questions, migrations.RunPython.noop)]

"""A data volume that an earlier version asked about."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from project.operations import losses
from project.operations.models import Operation
from project.operations.stored import Request
from releases_app.dogus.plan import data_losses

CLAIM = {"metadata": {"namespace": "ces", "name": "wiki", "uid": "u-1"}}
ASKING = {"question": {"name": "volume", "skippable": False}}


@pytest.mark.parametrize(
    ("approved_by", "fields", "is_approved"),
    [("", ASKING, False), ("", {}, False), ("ada", {}, True), ("", {**ASKING, "approvals": {"volume": "ada"}}, True)],
)
def test_its_question_and_its_approval_still_count(db, approved_by, fields, is_approved):
    request = {"claim": "u-1", "approved_by": approved_by}
    operation = Operation.objects.create(kind="dogu.delete-volume", request=request, **fields)
    migration = import_module("releases_app.dogus.migrations.0003_volume_questions")

    migration.rename_questions(apps, SimpleNamespace(connection=connection))

    operation.refresh_from_db()
    wait = losses.question(
        SimpleNamespace(operation=operation, request=Request.read(request)), [data_losses.of_claim(CLAIM, "")]
    )
    assert (wait is None) == is_approved
    assert not (wait and fields) or wait.question.name == operation.question["name"]

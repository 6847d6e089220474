"""Who gets the typing behind an operation back, and where."""

from types import SimpleNamespace

import pytest
from django.test import RequestFactory

from project.accounts.roles import Actor, Role
from project.operations.models import Operation
from project.web import typed_forms
from tests.support.engine import ADA

FIELDS = [["values", "a: b&c"], ["chart", ""]]


def kept(page="/edit?yaml", state="failed"):
    operation = Operation.objects.create(requested_by=ADA.name, state=state)
    return typed_forms.keep(
        RequestFactory().post("/", {"typed_on": page, "typed": "values=a%3A+b%26c&chart="}), operation
    )


def fields(address, actor):
    request = RequestFactory().get(address)
    request.user = SimpleNamespace(actor=actor)
    return typed_forms.fields_for(request)


def test_only_the_requester_gets_it_back_and_only_in_the_same_editor(db):
    address = typed_forms.way_back(operation := kept(), ADA)

    assert (address, fields(address, ADA)) == (f"/edit?yaml&typed_for={operation.id}", FIELDS)
    assert fields(address.replace("/edit", "/other"), ADA) == []
    for other in (Actor("root", Role.ADMIN), Actor(ADA.name, Role.VIEWER)):
        assert (typed_forms.way_back(operation, other), fields(address, other)) == ("", [])


@pytest.mark.parametrize("given", [{"state": "succeeded"}, {"state": "waiting"}, {"page": "//elsewhere.example"}])
def test_there_is_no_way_back_unless_it_failed_and_came_from_our_page(db, given):
    assert typed_forms.way_back(kept(**given), ADA) == ""

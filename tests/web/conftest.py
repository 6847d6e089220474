import pytest
from django.test import Client

from project.accounts import tokens
from project.accounts.models import User
from project.accounts.roles import COMMAND_LINE


@pytest.fixture
def logged_in(db):
    def client_for(role, **options):
        client = Client(**options)
        client.force_login(User.objects.get_or_create(username=role, role=role)[0])
        return client

    return client_for


@pytest.fixture
def with_token(db):
    def client_for(role):
        headers = {"Authorization": f"Bearer {tokens.create(COMMAND_LINE, role, role)}"}
        return Client(headers=headers, enforce_csrf_checks=True)

    return client_for

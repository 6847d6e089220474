"""Django's test client, as a person or a token with a role."""

import pytest
from django.test import Client

from project.accounts.models import User
from project.accounts.roles import COMMAND_LINE
from project.administration import api_tokens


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
        headers = {"Authorization": f"Bearer {api_tokens.create(COMMAND_LINE, role, role)}"}
        return Client(headers=headers, enforce_csrf_checks=True)

    return client_for

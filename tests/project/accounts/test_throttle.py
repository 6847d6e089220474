import pytest
from django.db.models import F
from django.test import Client

from project.accounts import throttle
from project.accounts.models import LoginAttempt
from project.accounts.roles import COMMAND_LINE
from project.administration import people


@pytest.fixture
def password(db):
    return people.create(COMMAND_LINE, "admin", "admin")


def attempt(name="admin", password="guess", address="192.0.2.1", browser=None, **headers):
    """The test client sends nothing anywhere: the addresses are only labels."""
    form = {"username": name, "password": password}
    return (browser or Client()).post("/login", form, REMOTE_ADDR=address, headers=headers)


def test_guessing_stops_for_a_while_however_the_name_is_spelt(password):
    assert [attempt(name).status_code for name in ("admin", "Admin", " admin ", "ADMIN", "\uff41dmin")] == [200] * 5

    refused = attempt(password=password)
    assert (refused.status_code, 0 < int(refused["Retry-After"]) <= 900) == (429, True)
    assert attempt(password=password, address="192.0.2.2").status_code == 302

    LoginAttempt.objects.update(at=F("at") - throttle.WINDOW)
    assert attempt(password=password).status_code == 302


def test_one_network_cannot_try_many_names(password):
    answers = [attempt(f"name{n}", address=f"2001:db8::{n + 1}").status_code for n in range(21)]

    assert answers == [200] * 20 + [429]


def test_strangers_slow_each_other_down_but_lock_nobody_out(password):
    own = Client()
    attempt(password=password, browser=own)
    own.post("/logout")
    for n in range(throttle.PER_ACCOUNT):
        attempt(address=f"192.0.2.{n + 1}")

    assert [attempt(address="192.0.2.100").status_code for _ in range(2)] == [200, 429]
    assert attempt(password=password, address="192.0.2.101").status_code == 302
    assert attempt(password=password, address="192.0.2.100", browser=own).status_code == 302


def test_a_forwarded_address_counts_only_behind_a_proxy(password, settings):
    made_up = [f"198.51.100.{n + 1}" for n in range(6)]
    assert [attempt(address=each, x_forwarded_for=each).status_code for each in made_up][-1] == 429

    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    assert [attempt(x_forwarded_for=f"{each}, 203.0.113.1").status_code for each in made_up][-1] == 429
    assert attempt(x_forwarded_for="203.0.113.2:4711").status_code == 200

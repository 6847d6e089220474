"""People who are logged in to a server."""

import json

from tests.support.server import Server

# A login by password takes a third of a second, on purpose.
_LOG_IN = """
import json
from django.test import Client
from project.accounts.models import User

def cookie(number):
    client = Client()
    client.force_login(User.objects.create(username=f"person-{{number}}", role="operator"))
    return client.cookies.output(attrs=["no attributes"], header="").strip()

print(json.dumps([cookie(number) for number in range({count})]))
"""


def log_in(server: Server, count: int) -> list[dict[str, str]]:
    """The request headers of so many different people."""
    printed = server.command("shell", "--command", _LOG_IN.format(count=count))
    return [{"Cookie": cookie} for cookie in json.loads(printed.splitlines()[-1])]

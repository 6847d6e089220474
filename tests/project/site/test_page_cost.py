import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from modules_app.models import Module


@pytest.mark.parametrize("path", ["/", "/releases", "/modules", "/api/v1/modules", "/search?q=till", "/metrics"])
def test_lists_and_the_frame_do_not_read_the_values_of_modules(logged_in, with_token, path):
    Module.objects.create(name="till", order=1, config_values={"greeting": "hello"})
    client = with_token("admin") if path == "/metrics" else logged_in("admin")
    with CaptureQueriesContext(connection) as queries:
        assert client.get(path).status_code == 200
    of_modules = [query["sql"] for query in queries if 'FROM "modules_module"' in query["sql"]]
    assert of_modules
    assert [sql for sql in of_modules if '"config_values"' in sql] == []


@pytest.mark.parametrize("path", ["/", "/modules", "/api/v1/modules"])
def test_more_modules_take_no_more_queries(logged_in, path):
    client, counts = logged_in("admin"), []
    for numbers in (range(1), range(1, 2), range(2, 20)):  # the first request also fills caches
        for number in numbers:
            Module.objects.create(name=f"m{number}", order=number, path="/modules/m", enabled=True)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path).status_code == 200
        counts.append(len(queries))
    assert counts[2] == counts[1]

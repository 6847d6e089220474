import pytest

from releases_app.helm import comparison


@pytest.mark.parametrize(
    ("wanted", "live", "paths"),
    [
        ({"a": 1}, {"a": 1, "defaulted": 2}, []),
        ({"a": 1}, {"a": 2}, ["/a"]),
        ({"a": 1}, {}, ["/a"]),
        ({"limits": {"cpu": "0.5"}}, {"limits": {"cpu": "500m"}}, []),
        ({"data": {"size": "1k"}}, {"data": {"size": "1000"}}, ["/data/size"]),
        ({"hostNetwork": False}, {}, []),
        ({"allowPrivilegeEscalation": False}, {}, ["/allowPrivilegeEscalation"]),
        ({"data": {"blank": ""}}, {"data": {}}, ["/data/blank"]),
        ({"containers": [{"name": "a"}]}, {"containers": [{"name": "sidecar"}, {"name": "a"}]}, []),
        ({"subjects": [{"name": "a"}]}, {"subjects": [{"name": "a"}, {"name": "b"}]}, ["/subjects/1"]),
        ({"args": ["a"]}, {"args": ["a", "b"]}, ["/args"]),
    ],
)
def test_what_the_server_adds_or_respells_is_no_edit(wanted, live, paths):
    assert list(comparison.differences(wanted, comparison.view(wanted, live, lenient=True))) == paths

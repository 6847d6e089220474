from project.kube import api_warnings


def test_headers_become_notes_once_each_and_reach_the_outer_listener():
    api_warnings.note(['299 - "nobody listens"'])
    with api_warnings.listening() as outer, api_warnings.listening() as inner:
        api_warnings.note(['299 - "field \\"a\\", b", 299 - "für"'.encode().decode("latin-1"), '110 - "stale"'] * 2)
    assert inner.notes(str.upper) == ['The cluster warns: FIELD "A", B', "The cluster warns: FÜR"]
    assert outer == inner


def test_many_warnings_are_counted():
    assert api_warnings.Heard(map(str, range(23))).notes(str)[20:] == ["The cluster has 3 more warnings."]

import pytest

from modules_app.values import edited_hooks
from modules_app.values.layers import Layers
from modules_app.values.schemas import Schemas
from modules_app.values.violations import Violations

AUTHOR = {"hook": "count", "run": 1, "binding": "beforeHelm"}


def adds(key):
    return [{"op": "add", "path": f"/web/{key}", "value": 1}]


def edited(source):
    """The hook has written `count` and `token`. Its new schema has `total` in place of `count`."""
    before = Layers("web", [], Schemas(), {}, []).with_patch(adds("count") + adds("token"), {}, "The patch", AUTHOR)
    schema = {"type": "object", "additionalProperties": False, "properties": {"total": {}, "token": {}}}
    return edited_hooks.marked(
        Layers("web", [], Schemas(values=schema), {}, before.patches), "count", ["beforeHelm"], source
    )


@pytest.mark.parametrize("source", [b"total token", b"total = count(token)"])
def test_a_value_that_the_new_schema_lacks_goes_and_does_not_stop_its_hook(source):
    written = edited(source).with_patch(adds("total"), {}, "The patch", AUTHOR)
    assert written.values["count"] == 1  # another hook may still want to read it
    after = edited_hooks.after_run(written, "count", "beforeHelm", source, adds("total"))
    assert after.values == {"token": 1, "total": 1}


@pytest.mark.parametrize("key", ["other", "count"])
def test_what_an_edited_hook_writes_must_still_fit(key):
    layers = edited(b"").with_patch(adds("total"), {}, "The patch", AUTHOR)
    with pytest.raises(Violations, match=f"web.{key} is not in the schema"):
        layers.with_patch([{**adds(key)[0], "value": 2}], {}, "The patch", AUTHOR)

"""How messages and times read on a page."""

import pytest
from django.template.loader import render_to_string

from project.common.errors import Invalid
from project.operations.models import Operation
from project.site import tags


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("`chart` is needed: `repository/name`.", "<code>chart</code> is needed: <code>repository/name</code>."),
        ("Set it (`a: <b>`), then go on.", "Set it (<code>a: &lt;b&gt;</code>), then go on."),
        ("<i> near `fi' and `done'", "&lt;i&gt; near `fi&#x27; and `done&#x27;"),
        ("pass`wo`rd", "pass`wo`rd"),
        ("`one\ntwo`", "`one\ntwo`"),
    ],
)
def test_a_name_in_backticks_is_set_as_code_and_all_else_stays_text(message, shown):
    assert shown in render_to_string("parts/problem.html", {"problem": Invalid(message)})


def test_the_controller_is_named_where_nobody_asked():
    assert tags.caption(Operation()) == "Requested by the controller."

import pytest

from project.operations.planning import Refusal
from releases_app.plans import clearance

SCALED = Refusal("apps/v1", "Deployment", "a", "web", "conflict", "kubectl manages replicas")
MISSPELT = Refusal("v1", "Service", "a", "web", "invalid", "unknown field")


@pytest.mark.parametrize(
    ("accepted", "code", "named"),
    [
        ([], "refused", [SCALED, MISSPELT]),
        (["Service/web"], "field-conflict", [SCALED]),
        ([" deployment/WEB "], "refused", [MISSPELT]),
        (["web"], "refused", [SCALED, MISSPELT]),
    ],
)
def test_a_refusal_stands_unless_it_is_accepted_by_its_name(accepted, code, named):
    with pytest.raises(clearance.Refused) as raised:
        clearance.require_accepted([SCALED, MISSPELT], accepted, "Nothing was changed.")

    assert (raised.value.code, [each for each in (SCALED, MISSPELT) if each.message in str(raised.value)]) == (
        code,
        named,
    )

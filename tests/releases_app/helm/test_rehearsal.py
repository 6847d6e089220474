import pytest

from project.kube.discovery import UnknownKind
from project.kube.errors import ApiError, Unreachable
from releases_app.helm import rehearsal
from releases_app.helm.manifests import Rendered

TRIAL = rehearsal.Rehearsal(None, {}, True, newcomers={"new"}, coming_crds={("a.test", "Widget"): {}})
POD = Rendered({"apiVersion": "v1", "kind": "Pod"}, "a", "")
HOOK = Rendered({**POD.body, "metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}, "a", "")
WIDGET = Rendered({"apiVersion": "a.test/v1", "kind": "Widget"}, "a", "")


@pytest.mark.parametrize(
    ("item", "problem", "reason"),
    [
        (POD, ApiError(422, "spec.containers: Required value"), rehearsal.INVALID),
        (POD, ApiError(403, "exceeded quota"), rehearsal.FORBIDDEN),
        (POD, ApiError(403, 'serviceaccount "old" not found'), rehearsal.FORBIDDEN),
        (POD, ApiError(403, 'serviceaccount "new" not found'), rehearsal.UNKNOWN),
        (POD, ApiError(403, "no PriorityClass with name new was found"), rehearsal.UNKNOWN),
        (POD, ApiError(400, 'admission webhook "a" does not support dry run'), rehearsal.UNKNOWN),
        (POD, ApiError(500, "failed calling webhook"), rehearsal.UNKNOWN),
        (POD, ApiError(500, "failed to create typed patch object"), rehearsal.INVALID),
        (POD, UnknownKind("no such kind"), rehearsal.HELM),
        (HOOK, UnknownKind("no such kind"), rehearsal.UNKNOWN),
        (WIDGET, ApiError(422, "unknown field"), rehearsal.UNKNOWN),
    ],
)
def test_only_what_would_fail_for_certain_is_a_refusal(item, problem, reason):
    assert TRIAL.judged(item, problem).reason == reason


def test_a_cluster_that_is_away_is_no_verdict():
    with pytest.raises(Unreachable):
        TRIAL.judged(POD, Unreachable("It does not answer."))

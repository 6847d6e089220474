import pytest

from project.common.errors import Conflict
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.plan import reverts

CLAIM = {"spec": {"resources": {"requests": {"storage": "5Gi"}}}}
SEEN = Namespace("ces", {}, {}, {"wiki": {"spec": {"replicas": 1}}}, {"wiki": CLAIM})


def spec(size, **more):
    body = {"resources": {"minDataVolumeSize": size}, **more}
    return Spec({"apiVersion": "k8s.cloudogu.com/v2", "metadata": {"namespace": "ces", "name": "wiki"}, "spec": body})


def test_an_edit_removes_what_was_added_and_never_forces():
    earlier = {"version": "1", "upgradeConfig": {"forceUpgrade": True}}
    edit = reverts.edit({"version": "2", "stopped": True}, earlier)
    assert edit == {"version": "1", "stopped": None, "upgradeConfig": {"forceUpgrade": False}}


def test_a_larger_volume_alone_cannot_be_reverted():
    with pytest.raises(Conflict, match="has 5Gi and cannot shrink to 2Gi"):
        reverts.require_adjustable(spec("5Gi"), spec("2Gi"), SEEN)


def test_a_plan_says_what_it_only_saves():
    current, earlier = spec("5Gi", security={"runAsNonRoot": True}), spec("2Gi")
    reverts.require_adjustable(current, earlier, SEEN)
    saved, kept = reverts.adjustment(current, earlier, SEEN).notes
    assert saved.startswith("spec.security is only saved") and "cannot shrink" in kept

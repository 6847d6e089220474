import pytest
from django.utils import timezone

from modules_app.models import Module
from project.clusters.models import Cluster
from project.controls.models import ApprovalRule, Freeze
from project.live.models import Notice
from project.operations.models import Operation, Step
from releases_app.dogus.models import Dogu
from releases_app.installations.models import Host, Installation
from releases_app.releases.models import Release, Revision

# All that a person who is limited to default/mine must not see has this in its name.
HIDDEN = "theirs"
PASSWORD = "planted-in-a-manifest"


def _populate(namespace, needs):
    """A release, a dogu and an installation named `shop`, all in trouble. Returns an operation on the installation."""
    place = {"namespace": namespace, "name": "shop"}
    summary = {**place, "cluster_id": "default", "revision": 1, "status": "failed", "updated_at": timezone.now()}
    Release.objects.create(**summary, chart="shop", chart_version="1.0.0")
    Revision.objects.create(
        **summary, declaration=f"dependencies: [{{name: shop, namespace: {needs}}}]" if needs else ""
    )
    Dogu.objects.create(**place, full_name="official/shop", state="failed", installed_version="1.0.0-1")
    spec = {"configuration": {"users": {"ada/password": PASSWORD}}}
    manifest = {"kind": "ClickHouseInstallation", "metadata": place, "spec": spec}
    Host.objects.create(
        installation=Installation.objects.create(**place, state="invalid", manifest=manifest), stateful_set="1"
    )
    about = {"cluster": "default", "namespace": namespace, "title": f"Change {namespace}/shop", "is_confined": True}
    about |= {"request": {**place, "cluster": "default"}, "finished_at": timezone.now()}
    Operation.objects.create(
        **about, kind="release.upgrade", target=f"release:default/{namespace}/shop", state="failed"
    )
    waiting = Operation.objects.create(
        **about,
        kind="installation.delete",
        target=f"installation:{namespace}/shop",
        state="waiting",
        needs_approval=True,
    )
    Step.objects.create(operation=waiting, position=0, name="plan", title="Plan")
    return waiting


@pytest.fixture
def mirror(db, settings):
    """Two namespaces as the mirror has them, with no cluster behind it. Gives each one's operation."""
    settings.CONTROLLERS = ["dogus", "installations"]
    Cluster.objects.create(name="default", listed_at=timezone.now(), server=HIDDEN, unread={f"{HIDDEN}-too": "No."})
    Cluster.objects.create(name=f"{HIDDEN}-cluster", error="It is away.")
    Notice.objects.create(key="one", level="error", title=f"About {HIDDEN}")
    Freeze.objects.create(scope=f"default/{HIDDEN}", reason=f"For {HIDDEN}")
    ApprovalRule.objects.create(scope=f"default/{HIDDEN}")
    Module.objects.create(name="shop", order=1)
    Module.objects.create(name=f"{HIDDEN}-module", order=2)
    Operation.objects.create(
        kind="module.run", target=f"module:{HIDDEN}", title=f"Run {HIDDEN}", state="failed", finished_at=timezone.now()
    )
    return {"mine": _populate("mine", ""), HIDDEN: _populate(HIDDEN, "mine")}

"""The first screen, and the part of every page that says whether anything is wrong."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum, Value
from django.db.models.functions import Concat
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.utils.functional import SimpleLazyObject, cached_property
from django.views.decorators.http import require_safe

from modules_app.models import Hook, Module
from modules_app.operations.steps import CONFIGURE, VERSION_CHANGES
from modules_app.service import modules
from project.accounts import scopes
from project.accounts.roles import COMMAND_LINE, Actor
from project.clusters import access, observing
from project.clusters.models import Cluster
from project.kube.health import UNHEALTHY
from project.live.models import Notice
from project.operations import congestion, limits
from project.operations import queries as operations
from project.operations.models import UNFINISHED, Operation, OperationQuerySet, State
from project.operations.planning import listed
from project.runtime.models import Instance
from project.storage.prepared import prepared
from project.web.pages import PageRequest
from releases_app.dogus.models import Dogu
from releases_app.dogus.models import State as DoguState
from releases_app.dogus.service import queries as dogus
from releases_app.helm.records import LOCKED
from releases_app.installations.models import Installation
from releases_app.installations.models import State as InstallationState
from releases_app.installations.service import queries as installations
from releases_app.releases.models import Release
from releases_app.releases.service import queries as releases
from releases_app.stacks.observed import sync
from releases_app.stacks.service import queries as stacks

LISTED = 6

_modules = prepared(modules.listed)
_stuck_hooks = prepared(lambda: Hook.objects.filter(is_stuck=True).values_list("id"))
_controllers = prepared(lambda now: Instance.objects.filter(controller_until__gt=now).values_list("id"))


@dataclass(frozen=True)
class Trouble:
    status: str
    kind: str
    title: str
    detail: str
    url: str = ""
    action: str = ""
    asking: Operation | None = None  # its question is shown in place of the detail


class Situation:
    """Each part is read only if the page shows it, and holds only what the actor reaches."""

    def __init__(self, actor: Actor = COMMAND_LINE) -> None:
        self.actor = actor

    def its_operations(self) -> OperationQuerySet:
        return operations.within_reach(operations.search(), self.actor)

    def its_main_operations(self) -> OperationQuerySet:
        """A rollout stands for its children."""
        parents = operations.within_reach(Operation.objects.all(), self.actor)
        return self.its_operations().filter(Q(child_key="") | ~Q(parent__in=parents))

    def its_troubled_releases(self) -> QuerySet[Release]:
        return scopes.narrow(releases.troubled(), self.actor)

    @cached_property
    def cluster(self) -> Cluster:
        return self.clusters[0] if self.clusters else Cluster(name="No cluster")

    @cached_property
    def clusters(self) -> list[Cluster]:
        """`default` first."""
        return access.seen_by(self.actor)

    @cached_property
    def cluster_names(self) -> list[str]:
        """To choose from, so none if there is only one."""
        return [cluster.name for cluster in self.clusters] if len(self.clusters) > 1 else []

    @property
    def partly_read_clusters(self) -> list[Cluster]:
        return [cluster for cluster in self.clusters if cluster.note or cluster.unread]

    @cached_property
    def lost_clusters(self) -> list[Cluster]:
        return [cluster for cluster in self.clusters if cluster.error]

    @cached_property
    def connected_clusters(self) -> int:
        return sum(cluster.status == "connected" for cluster in self.clusters)

    @property
    def clusters_status(self) -> str:
        is_connected = self.connected_clusters == len(self.clusters)
        return "unreachable" if self.lost_clusters else "connected" if is_connected else "connecting"

    @cached_property
    def modules(self) -> list[Module]:
        return [] if self.actor.is_limited else _modules()

    @cached_property
    def troubled_modules(self) -> list[Module]:
        return [module for module in self.modules if module.needs_attention]

    @cached_property
    def stuck_hooks(self) -> int:
        return 0 if self.actor.is_limited else len(_stuck_hooks())

    @property
    def is_observing(self) -> bool:
        return observing.is_on()

    @cached_property
    def troubled_releases(self) -> int:
        return self.its_troubled_releases().count()

    @property
    def has_dogus(self) -> bool:
        return dogus.is_on()

    @cached_property
    def troubled_dogus(self) -> list[Dogu]:
        return list(scopes.narrow(dogus.troubled(), self.actor, cluster=None))

    @property
    def has_installations(self) -> bool:
        return installations.is_on()

    @cached_property
    def troubled_installations(self) -> list[Installation]:
        return list(scopes.narrow(installations.troubled(), self.actor, cluster=None))

    @cached_property
    def declared_stacks(self) -> list[stacks.Standing]:
        return stacks.search(self.actor)

    @cached_property
    def active_operations(self) -> int:
        return scopes.narrow(Operation.objects.unfinished(), self.actor).count()

    @cached_property
    def has_controller(self) -> bool:
        return bool(_controllers(timezone.now()))

    def troubles(self) -> list[Trouble]:
        is_limited = self.actor.is_limited
        notices = [] if is_limited else Notice.objects.all()
        found = [_notice_trouble(notice) for notice in notices]
        of_clusters = (trouble for cluster in self.clusters for trouble in _cluster_troubles(cluster))
        found += [replace(trouble, url="") if is_limited else trouble for trouble in of_clusters]
        standing = self.its_operations().filter(state__in=(State.WAITING, State.PAUSED))
        asking = {each.id: each for each in standing.filter(needs_approval=True)}
        # A rollout repeats its children's questions one at a time, and pausing it pauses them.
        is_repeated = Q(needs_approval=True, parent__in=list(asking))
        is_paused_too = Q(state=State.PAUSED, parent__in=standing.filter(state=State.PAUSED))
        standing = standing.filter(Q(child_key="") | ~(is_repeated | is_paused_too))
        covered: list[int] = []

        def covering(trouble: Trouble, operation_id: int | None) -> Trouble:
            covered.extend(filter(None, [operation_id]))
            its = asking.get(operation_id or 0)
            return replace(trouble, asking=its, action="Review") if its else trouble

        found += [covering(_module_trouble(module), module.operation_id) for module in self.troubled_modules]
        found += [covering(_dogu_trouble(dogu), dogu.operation_id) for dogu in self.troubled_dogus]
        found += [
            covering(_installation_trouble(each), each.operation_id if each.state in installations.HELD_UP else None)
            for each in self.troubled_installations
        ]
        errors = {module.error for module in self.troubled_modules}
        for hook in () if is_limited else Hook.objects.filter(is_stuck=True, module=None):
            errors.add(hook.error)
            found.append(Trouble(hook.status, "Hook", hook.name, hook.error, hook.get_absolute_url(), "Find the cause"))
        # A save of settings or a new version asks only on behalf of a module, which is listed already.
        on_behalf = Q(kind__in=(CONFIGURE, *VERSION_CHANGES), needs_approval=True, awaits_second_person=False)
        for operation in standing.exclude(Q(id__in=covered) | on_behalf):
            if operation.needs_approval or operation.state == State.PAUSED or operation.error not in ("", *errors):
                detail, url = operation.error or operation.reason, operation.get_absolute_url()
                trouble = Trouble(operation.status, "Operation", operation.title, detail, url, "Open")
                found.append(replace(trouble, asking=asking.get(operation.id)))
        found += [_stack_trouble(each) for each in self.declared_stacks if each.state == sync.OUT_OF_SYNC]
        newest = releases.complete(self.its_troubled_releases().order_by("-updated_at")[:LISTED])
        return found + [_release_trouble(release, len(self.clusters) > 1) for release in newest]


def _notice_trouble(notice: Notice) -> Trouble:
    if notice.key.startswith(f"{congestion.NOTICES}|"):
        url = f"{reverse('operations')}?state={State.RUNNING}"
        return Trouble(notice.level, "Workers", notice.title, notice.detail, url, "See what runs")
    return Trouble(notice.level, "Setup", notice.title, notice.detail)


def _cluster_troubles(cluster: Cluster) -> list[Trouble]:
    url = cluster.get_absolute_url()
    if cluster.error:
        return [Trouble(cluster.status, "Cluster", cluster.name, cluster.error, url, "Open")]
    if cluster.unread:
        detail = f"The releases in {', '.join(sorted(cluster.unread))} cannot be read."
        return [Trouble("stale", "Cluster", cluster.name, detail, url, "Find the cause")]
    return []


def _release_trouble(release: Release, names_cluster: bool) -> Trouble:
    title = f"{release.namespace}/{release.name}" + (f" in {release.cluster_id}" if names_cluster else "")
    status, detail, action = release.shown_status, release.damage or release.description, "See its history"
    if status == "stuck":
        detail, action = f"Revision {release.revision} is still {release.status}, which blocks upgrades.", "Review"
    elif status == "held":
        detail, action = release.held_because, "Review"
    elif release.health == UNHEALTHY and status in ("deployed", *LOCKED):
        status, detail, action = release.health, release.health_reason, "Find the cause"
    detail = f"As last seen: {detail}" if release.stale else detail
    return Trouble(status, "Release", title, detail, release.get_absolute_url(), action)


def _stack_trouble(standing: stacks.Standing) -> Trouble:
    astray = [each for each in standing.releases if each.state == sync.OUT_OF_SYNC]
    names = listed(f"{each.member.ref} in {each.member.cluster_id}" for each in astray)
    detail = f"{names}: {astray[0].why}" if len(astray) == 1 else f"These are not as it declares them: {names}."
    return Trouble(standing.state, "Stack", standing.stack.name, detail, standing.stack.get_absolute_url(), "Review")


def _dogu_trouble(dogu: Dogu) -> Trouble:
    status, detail = (
        (dogu.health, dogu.health_reason) if dogu.state == DoguState.INSTALLED else (dogu.state, dogu.reason)
    )
    url = reverse("dogu", args=[dogu.namespace, dogu.name])
    return Trouble(status, "Dogu", f"{dogu.namespace}/{dogu.name}", detail, url, "Find the cause")


def _installation_trouble(installation: Installation) -> Trouble:
    status, detail = installations.trouble_of(installation)
    url = reverse("installation", args=[installation.namespace, installation.name])
    action = "Review" if status == InstallationState.NEEDS_APPROVAL else "Find the cause"
    return Trouble(status, "Installation", f"{installation.namespace}/{installation.name}", detail, url, action)


def _module_trouble(module: Module) -> Trouble:
    is_asking = module.operation and module.operation.needs_approval
    url = (module.operation if module.operation and is_asking else module).get_absolute_url()
    action = "Find the cause" if module.error and not is_asking else "Review"
    return Trouble(module.mark, "Module", module.name, module.trouble, url, action)


def situation(request: PageRequest) -> dict[str, Any]:
    """Pages before the login show none of it."""
    return {"situation": SimpleLazyObject(lambda: Situation(request.user.actor))}


@require_safe
@scopes.aware
def overview(request: PageRequest) -> HttpResponse:
    now = Situation(actor := request.user.actor)
    ended = operations.notable(now.its_main_operations()).exclude(state__in=UNFINISHED).filter(superseded_by=None)
    upgraded = releases.search_for(actor, None).filter(revision__gt=1, module="").exclude(status="uninstalled")
    context = {
        "situation": now,
        "troubles": now.troubles(),
        "more_releases": max(now.troubled_releases - LISTED, 0),
        "ready_modules": sum(module.status == "ready" for module in now.modules),
        "disabled_modules": sum(module.status == "disabled" for module in now.modules),
        "enabled_modules": sum(bool(module.enabled) for module in now.modules),
        **releases.search_for(actor, None).aggregate(
            releases=Count("id"),
            deployed_releases=Count("id", filter=Q(status="deployed", damage="")),
            namespaces=Count(Concat("cluster_id", Value("/"), "namespace"), distinct=True),
        ),
        **scopes.narrow(installations.search(), actor, cluster=None).aggregate(
            installations=Count("id"),
            completed_installations=Count("id", filter=Q(state=InstallationState.COMPLETED)),
            hosts=Sum("hosts_total", default=0),
        ),
        "upgraded": releases.complete(upgraded.order_by("-updated_at")[:LISTED]),
        "stacks_in_sync": sum(each.in_sync for each in now.declared_stacks),
        "other_stacks": dict(Counter(each.state for each in now.declared_stacks if not each.in_sync)),
        "active": now.its_main_operations().unfinished().order_by("id")[:LISTED],
        "recent": [limits.shown_to(actor, each) for each in ended[:LISTED]],
    }
    return render(request, "overview.html", context)


@require_safe
@scopes.aware
def status(request: HttpRequest) -> HttpResponse:
    return render(request, "parts/status.html")

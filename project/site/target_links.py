"""Where the targets of the audit log and of the timeline lead."""

from collections.abc import Iterable
from urllib.parse import urlencode

from django.urls import reverse

from modules_app.models import Module
from modules_app.sources import setting
from project.common.targets import Target
from releases_app.dogus.models import Dogu
from releases_app.installations.models import Installation
from releases_app.releases.models import Release
from releases_app.stacks.models import Stack


def of(keys: Iterable[str]) -> dict[str, str]:
    """The page of each that still exists. A promotion has none, and leads to its operations."""
    targets = [Target.parse(key) for key in set(keys)]

    def names(kind: str) -> list[str]:
        return [each.name for each in targets if each.kind == kind]

    links = {each.key: each.get_absolute_url() for each in Release.objects.filter(name__in=names("release"))}
    for stack in Stack.objects.filter(name__in=names("stack"), is_forgotten=False):
        links[stack.target.key] = stack.get_absolute_url()
    for name in Module.objects.filter(name__in=names("module")).values_list("name", flat=True):
        links[Target.module(name).key] = reverse("module", args=[name])
    links |= {each.target.key: reverse("module-source", args=[name]) for name, each in setting.every().items()}
    for place in Dogu.objects.filter(name__in=names("dogu")).values_list("namespace", "name"):
        links[Target.dogu(*place).key] = reverse("dogu", args=place)
    for place in Installation.objects.filter(name__in=names("installation")).values_list("namespace", "name"):
        links[Target.installation(*place).key] = reverse("installation", args=place)
    promotions = (each.key for each in targets if each.kind == "promotion")
    return links | {key: f"{reverse('operations')}?{urlencode({'target': key})}" for key in promotions}

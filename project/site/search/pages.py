"""The pages that a search can lead to."""

from collections.abc import Iterator

from django.urls import get_script_prefix, resolve, reverse

from project.accounts import scopes
from project.accounts.roles import Actor
from project.site.search.hits import Hit, Query
from releases_app.dogus.service import queries as dogus
from releases_app.installations.service import queries as installations

# The route's name, a title, and what is there.
_FOR_ALL = (
    ("overview", "Overview", "What is wrong, and what is changing"),
    ("timeline", "Timeline", "What has changed, and the revert of each"),
    ("modules", "Modules", "Their order and status"),
    ("module-sources", "Module sources", "Upgrade modules, or roll them back"),
    ("hooks", "Hooks", "Bindings and status"),
    ("hook-errors", "Hook errors", "Failures by cause"),
    ("hook-queues", "Queues", "Tasks that wait for a hook"),
    ("hook-runs", "Hook runs", "Inputs, output and effects"),
    ("releases", "Releases", "Upgrade, roll back, uninstall"),
    ("fleet", "Fleet", "Versions by cluster"),
    ("fleet-compare", "Compare releases", "Values and objects, across clusters"),
    ("stacks", "Stacks", "Declared releases and their rollouts"),
    ("dogus", "Dogus", "Versions and upgrades"),
    ("installations", "Installations", "ClickHouse hosts and rollouts"),
    ("dependencies", "Dependencies", "What needs what"),
    ("charts", "Charts", "Install from the catalog"),
    ("operations", "Operations", "What was done, by whom"),
    ("controls", "Change control", "Freezes and approvals"),
    ("clusters", "Clusters", "Connections and namespaces"),
    ("password", "Password", "Change your own"),
)
_FOR_OPERATORS = (("promote", "Promote a release", "A new version, stage by stage"),)
_FOR_ADMINS = (
    ("repositories", "Repositories", "Where charts come from"),
    ("registries", "Image registries", "Pull secrets"),
    ("notifications", "Notifications", "Webhooks and Slack"),
    ("people", "People", "Users and roles"),
    ("tokens", "Tokens", "For scripts and the API"),
    ("audit", "Audit log", "Who did what"),
)


def may_open(actor: Actor, route: str, *arguments: str) -> bool:
    if not actor.is_limited:
        return True
    return scopes.is_aware(resolve("/" + reverse(route, args=arguments).removeprefix(get_script_prefix())).func)


def matching(query: Query) -> Iterator[Hit]:
    is_on = {"dogus": dogus.is_on(), "installations": installations.is_on()}
    for route, title, detail in (
        _FOR_ALL + _FOR_OPERATORS * query.actor.is_operator + _FOR_ADMINS * query.actor.is_admin
    ):
        is_match = all(word in f"{title} {detail}".lower() for word in query.words)
        if is_match and is_on.get(route, True) and may_open(query.actor, route):
            yield Hit("page", title, detail, reverse(route))

"""Which changed topics a limited person is told of."""

from collections.abc import Collection

from project.accounts.roles import Actor
from project.common.targets import Target
from project.operations import queries
from project.operations.models import Operation

# Each list's topic, with how the topics of its rows begin.
_LISTS: dict[str, str | tuple[str, ...]] = {
    "releases": "release:",
    "dogus": "dogu:",
    "installations": "installation:",
    "operations": "operation:",
    "timeline": ("release:", "dogu:", "installation:", "module", "global"),
}
_SHARED = {"charts", "clusters", "controls", "stacks"}


def visible(actor: Actor, changed: Collection[str]) -> set[str]:
    """A list counts as changed unless all its rows that changed are out of reach. Unknown topics are withheld."""
    if not actor.is_limited:
        return set(changed)
    seen = {topic for topic in changed if topic in _SHARED or _reaches(actor, Target.parse(topic))}
    numbers = (topic.removeprefix("operation:") for topic in changed if topic.startswith("operation:"))
    named = Operation.objects.filter(id__in=[each for each in numbers if each.isdecimal() and len(each) < 18])
    seen |= {f"operation:{number}" for number in queries.within_reach(named, actor).values_list("id", flat=True)}
    for listing in _LISTS.keys() & set(changed):
        rows = {topic for topic in changed if topic.startswith(_LISTS[listing])}
        if not rows or rows & seen:
            seen.add(listing)
    return seen


def _reaches(actor: Actor, target: Target) -> bool:
    return actor.reaches(target.cluster, target.namespace)

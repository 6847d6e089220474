"""The notification event `change`. A message names what changed and who did it, and holds no diff."""

from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from project.common.trees import Tree
from project.notifications import outbox
from project.notifications.messages import escaped, masked
from project.notifications.models import Event
from project.timeline.models import Entry
from project.web.reverse_proxy import public_address

MOST_AT_ONCE = 10  # more are told of in one message
NEWS_FOR = timedelta(days=1)


def announce(entries: Sequence[Entry]) -> None:
    """Inside the transaction that records them, so that none is lost."""
    news = sorted((each for each in entries if timezone.now() - each.at < NEWS_FOR), key=lambda each: each.at)
    for endpoint in outbox.listening_for(Event.CHANGE) if news else ():
        for told in [news] if len(news) > MOST_AT_ONCE else [[each] for each in news]:
            title = masked(told[0].title) if len(told) == 1 else f"{len(told)} changes"
            outbox.add(endpoint, Event.CHANGE.value, title, _message(title, told))


def _message(title: str, entries: Sequence[Entry]) -> Tree:
    first, facts = entries[0], [_facts(each) for each in entries[:MOST_AT_ONCE]]
    if len(entries) == 1:
        lines = [
            escaped(first.author.name),
            _link(f"Change {first.id}", facts[0]["url"]) + escaped(f" on {first.target}"),
        ]
    else:
        rest = _link(f"And {len(entries) - len(facts)} more", _address(reverse("timeline")))
        lines = [*(escaped(f"{each['target']}: {each['title']}") for each in facts), rest]
    text = "\n".join([f"*Changed:* {escaped(title)}", *lines])
    return {"text": text, "operation": None, "changes": facts, "count": len(entries)}


def _facts(entry: Entry) -> Tree:
    plain = {field: getattr(entry, field) for field in ("id", "kind", "target", "source", "by", "operation_id")}
    return {
        **plain,
        "at": entry.at.isoformat(),
        "title": masked(entry.title),
        "url": _address(entry.get_absolute_url()),
    }


def _address(path: str) -> str:
    return public_address(path) if settings.PUBLIC_URL else ""


def _link(text: str, url: str) -> str:
    return f"<{escaped(url)}|{text}>" if url else text

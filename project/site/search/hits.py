"""What a search finds, and how words are matched."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Case, Q, QuerySet, When

from project.accounts.roles import Actor


@dataclass(frozen=True)
class Hit:
    kind: str
    title: str
    detail: str
    url: str
    status: str = ""


@dataclass(frozen=True)
class Query:
    actor: Actor
    words: list[str]  # in lower case
    limit: int

    def best(self, rows: QuerySet[Any], name: str, *others: str) -> QuerySet[Any]:
        """Every word is in one of the fields. A whole name comes first, then one that starts with a word."""
        for word in self.words:
            rows = rows.filter(_any(Q(**{f"{field}__icontains": word}) for field in (name, *others)))
        whole, start = (_any(Q(**{f"{name}__{how}": it}) for it in self.words) for how in ("iexact", "istartswith"))
        usual = rows.query.order_by or rows.model._meta.ordering
        return rows.order_by(Case(When(whole, then=0), When(start, then=1), default=2), *usual)[: self.limit]

    def rank(self, hit: Hit) -> int:
        title = hit.title.lower()
        if title in (*self.words, " ".join(self.words)):
            return 0
        return 1 if title.startswith(tuple(self.words)) and hit.kind not in ("operation", "rollout") else 2


def _any(conditions: Any) -> Q:
    found: Q = reduce(or_, conditions)
    return found

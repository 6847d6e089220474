"""One search across everything that the asker may see."""

from itertools import islice

from project.accounts.roles import Actor
from project.common.errors import Invalid
from project.site.search import pages
from project.site.search.hits import Hit, Query
from project.site.search.sources import SOURCES
from project.storage.transactions import storable

MAX_LENGTH = 200
MAX_WORDS = 8
OF_EACH_KIND = 5
OF_ONE_KIND = 50


def search(actor: Actor, text: str, kind: str = "") -> list[Hit]:
    """Best first. Without any word, the pages."""
    if kind and kind not in SOURCES:
        raise Invalid(f"`kind` must be one of {', '.join(SOURCES)}.")
    words = storable(text).lower().replace("\ufeff", " ").replace("/", " ").split()
    if len(text) > MAX_LENGTH or len(words) > MAX_WORDS:
        raise Invalid(f"A search takes at most {MAX_WORDS} words and {MAX_LENGTH} characters.")
    query = Query(actor, words, OF_ONE_KIND if kind else OF_EACH_KIND)
    if not words:
        return list(pages.matching(query)) if kind in ("", "page") else []
    sources = [SOURCES[kind]] if kind else SOURCES.values()
    return sorted((hit for source in sources for hit in islice(source(query), query.limit)), key=query.rank)

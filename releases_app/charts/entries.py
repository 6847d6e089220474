"""What a repository says about one version of a chart."""

import re
from collections.abc import Mapping
from typing import Any, TypedDict

from releases_app.charts import ordering

MAX_VERSIONS = 5000  # of one chart

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,249}")
_UNSTORABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Entry(TypedDict, total=False):
    url: str
    digest: str  # SHA-256 of the archive
    created: str
    app_version: str
    description: str
    keywords: str
    deprecated: bool
    unlisted: bool  # a registry has it, but does not say so in its list of tags


Entries = dict[str, Entry]  # by version, newest first


def line(value: Any, limit: int) -> str:
    """Someone else's text, made fit for one cell of a table in either database."""
    words = " ".join(str(value)[: limit * 2].split()) if isinstance(value, str | int | float) else ""
    return _UNSTORABLE.sub("", words)[:limit]


def described(metadata: Mapping[str, Any]) -> Entry:
    """From Chart.yaml, or from its copy in an index or a registry."""
    keywords = metadata.get("keywords")
    return {
        "app_version": line(metadata.get("appVersion"), 100),
        "description": line(metadata.get("description"), 500),
        "keywords": " ".join(line(word, 50) for word in keywords[:20]) if isinstance(keywords, list) else "",
        "deprecated": line(metadata.get("deprecated"), 5).lower() in ("true", "yes", "on", "y"),
    }


def ordered(entries: Entries) -> Entries:
    return {version: entries[version] for version in ordering.newest_first(entries)[:MAX_VERSIONS]}


def listed(entries: Entries) -> list[str]:
    """Only among these can one be called the newest."""
    return [version for version, entry in entries.items() if not entry.get("unlisted")]


def leading(entries: Entries) -> str:
    """The version that stands for the chart in lists."""
    return ordering.choose(list(entries), "") or next(iter(entries))

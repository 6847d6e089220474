"""Template filters for times, messages, YAML and differences."""

import re
from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator

from project.common import yaml

register = template.Library()

MAX_SHOWN_CHARACTERS = 200_000

_YAML_LINE = re.compile(r"( *(?:- +)*)(?:(#.*|---)|([\w./\"'-]{1,200})(:)(?= |$))?(.*)", re.DOTALL)
_MASK = re.compile(r"&lt;secret:[0-9a-f]{10}&gt;")
_QUOTED = re.compile(r"(?<![^\s(“])`([^`\n]{1,120})`(?![^\s).,:;?”])")
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


@register.simple_tag
def current(url_name: str, section: str) -> SafeString:
    return mark_safe('aria-current="page"' if url_name.startswith(section) else "")


@register.filter
def entry(mapping: dict[str, str], key: str) -> str:
    return mapping.get(key, key)


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """In place of `.items`, which a key of that name would shadow."""
    return list(mapping.items())


@register.filter
def split_commas(text: str) -> list[str]:
    return text.split(",")


@register.filter
def ago(moment: datetime | None) -> SafeString:
    """The browser turns it into words such as "3 min ago", and keeps them current."""
    if not moment:
        return mark_safe("–")  # noqa: RUF001
    shown = f"{moment:%F %T} UTC"  # neither form of a time needs escaping
    return mark_safe(f'<time datetime="{moment.isoformat()}" title="{shown}">{shown}</time>')


@register.filter
def due(moment: datetime | None) -> SafeString:
    """As `ago`, for something that has yet to happen. Once its time has come, it does not read as past."""
    return mark_safe(ago(moment).replace("<time ", "<time data-due "))


@register.filter
def clipped(text: str, length: int) -> str:
    """For the rows of a list, where `truncatechars` is slow even if there is nothing to cut."""
    return text if len(text) <= length else Truncator(text).chars(length)


@register.filter
def prose(message: object) -> SafeString:
    """Messages also go to terminals and the API, so they mark names with backticks."""
    return mark_safe(_QUOTED.sub(r"<code>\1</code>", escape(message)))


@register.filter
def seconds(length: float) -> str:
    if length < 1:
        return f"{length * 1000:.0f} ms"
    if length < 60:
        return f"{length:.1f} s"
    return f"{length // 60:.0f} min {length % 60:.0f} s" if length < 3600 else f"{length / 3600:.1f} h"


@register.filter
def took(work: Any) -> str:
    return seconds(((work.finished_at or timezone.now()) - work.started_at).total_seconds()) if work.started_at else ""


def _with_masks(text: str) -> SafeString:
    return mark_safe(_MASK.sub(r'<span class="mask" title="A hidden secret">\g<0></span>', escape(text)))


@register.filter
def yaml_lines(text: str) -> SafeString:
    def line(source: str) -> SafeString:
        indent, comment, key, colon, rest = _YAML_LINE.findall(source)[0]
        if comment:
            return format_html('{}<span class="comment">{}{}</span>', indent, comment, rest)
        return format_html('{}<span class="key">{}</span>{}{}', indent, key, colon, _with_masks(rest))

    return format_html_join("", '<span class="line">{}\n</span>', ([line(each)] for each in text.splitlines()))


@register.filter
def as_yaml(value: Any) -> SafeString:
    text = yaml.dump(value).removesuffix("...\n")
    more = f"\n# {len(text) - MAX_SHOWN_CHARACTERS:,} more characters; the API has all of it"
    return yaml_lines(text if len(text) <= MAX_SHOWN_CHARACTERS else text[:MAX_SHOWN_CHARACTERS] + more)


@register.filter
def diff_lines(text: str) -> SafeString:
    lines = ((_DIFF_CLASSES.get(line[:1], ""), _with_masks(line)) for line in text.split("\n"))
    return format_html_join("", '<span class="line {}">{}\n</span>', lines)

"""A chart's README as HTML that runs nothing, loads nothing and cannot pass for a part of the dashboard."""

import html
import re
import time
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

MAX_CHARACTERS = 1 << 20
MAX_SECONDS = 3.0  # of processor time

_LINKABLE = re.compile(r"(https?://|mailto:).{1,2000}", re.IGNORECASE)
_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|<[^<>]*>", re.DOTALL)
_ANCHOR = "readme-"


class _TooCostly(Exception):
    """A short text can make millions of table cells or links."""


def render(text: str) -> str:
    budget = {"until": time.thread_time() + MAX_SECONDS, "link_characters": 4 * MAX_CHARACTERS}
    try:
        if len(text) > MAX_CHARACTERS:
            raise _TooCostly
        return str(_MARKDOWN.render(text, budget))
    except _TooCostly:
        return f"<pre>{html.escape(text[:MAX_CHARACTERS])}</pre>"


def _check_time(state: Any, *_: Any) -> bool:
    if time.thread_time() > state.env["until"]:
        raise _TooCostly
    return False


def _tame(state: Any) -> None:
    for index, token in enumerate(state.tokens):
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"  # below the page's own headings
        if token.type == "heading_open":
            title = state.tokens[index + 1].content.lower()
            token.attrSet("id", _ANCHOR + re.sub(r"[^\w -]", "", title).replace(" ", "-"))
        token.attrs.pop("style", None)  # a column's alignment, which the content security policy would refuse
        token.info = ""  # a code block's language would become its class
        _tame_links(token.children or [], state.env)


def _tame_links(tokens: list[Token], budget: dict[str, float]) -> None:
    """A relative link means a file in the chart's own source tree, so only its text stays."""
    is_dropped = False
    for token in tokens:
        if token.type == "link_open":
            target = str(token.attrs["href"])
            budget["link_characters"] -= len(target)
            if budget["link_characters"] < 0:
                raise _TooCostly
            is_dropped = not (target.startswith("#") or _LINKABLE.fullmatch(target))
            outside = {"href": target, "rel": "noopener noreferrer nofollow", "target": "_blank"}
            token.attrs = {"href": f"#{_ANCHOR}{target[1:].lower()}"} if target.startswith("#") else {**outside}
        if token.type in ("link_open", "link_close"):
            token.hidden = is_dropped


def _image(renderer: Any, tokens: list[Token], index: int, *_: Any) -> str:
    return html.escape(tokens[index].content)


def _inline_html(renderer: Any, tokens: list[Token], index: int, *_: Any) -> str:
    return "<br>" if re.fullmatch(r"<br */?>", tokens[index].content, re.IGNORECASE) else ""


def _html_block(renderer: Any, tokens: list[Token], index: int, *_: Any) -> str:
    words = html.unescape(_MARKUP.sub(" ", tokens[index].content)).strip()
    return f"<p>{html.escape(words)}</p>" if words else ""


# HTML is recognised only to be left out. Unrecognised, its tags and comments would clutter the text.
_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_MARKDOWN.block.ruler.before("table", "time", _check_time, {"alt": ["paragraph", "blockquote"]})
_MARKDOWN.inline.ruler.before("text", "time", _check_time)
_MARKDOWN.core.ruler.push("tame", _tame)
_MARKDOWN.add_render_rule("image", _image)
_MARKDOWN.add_render_rule("html_inline", _inline_html)
_MARKDOWN.add_render_rule("html_block", _html_block)

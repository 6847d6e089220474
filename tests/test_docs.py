"""The manual's links lead somewhere, and the paths that it and the source name of each other exist."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

from tests.support.server import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
FOLDERS = ("benchmarks", "deploy", "examples", "modules_app", "project", "releases_app", "scripts", "static", "tests")
SOURCE_PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(FOLDERS)})/[\w./-]*")
SOURCE_MODULE = re.compile(r"python -m ([\w.]+)")
# A folder that the reader makes, and kubectl's names for Deployments.
NOT_IN_THE_REPOSITORY = ("examples/modules/050-census", "deploy/quarterdeck-")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


@cache
def blocks(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text())


def spans(page: Path) -> list[Token]:
    return [span for block in blocks(page) for span in block.children or []]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them of headings."""
    headings = (blocks(page)[at + 1] for at, block in enumerate(blocks(page)) if block.type == "heading_open")
    texts = ("".join(span.content for span in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each relative link and image."""
    addresses = (span.attrs.get("href") or span.attrs.get("src") for span in spans(page))
    parts = (urlsplit(address) for address in addresses if address)
    return [
        ((page.parent / unquote(each.path or page.name)).resolve(), unquote(each.fragment))
        for each in parts
        if not each.scheme
    ]


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@each_page
def test_every_named_path_and_module_exists(page):
    code = "\n".join(each.content for each in blocks(page) + spans(page) if each.type in ("fence", "code_inline"))
    paths = [path for path in SOURCE_PATH.findall(code) if not path.startswith(NOT_IN_THE_REPOSITORY)]
    modules = (name.replace(".", "/") for name in SOURCE_MODULE.findall(code) if name != "pytest")
    paths += [f"{name}/__main__.py" if (REPOSITORY / name).is_dir() else f"{name}.py" for name in modules]
    assert [path for path in paths if not (REPOSITORY / path).exists()] == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {index} - {file for file, _ in links(index)} == set()


def test_every_page_that_the_source_names_exists():
    files = [
        file
        for folder in (*FOLDERS, "templates")
        for file in (REPOSITORY / folder).rglob("*")
        if file.suffix in (".py", ".sh", ".yaml", ".html", ".txt")
    ]
    named = {path for file in files for path in re.findall(r"docs/[\w/-]+\.md", file.read_text(errors="replace"))}
    fixtures = {"docs/a.md", "docs/more/a.md", "docs/index.md"}  # files in the tests' module folders
    assert named - fixtures
    assert [path for path in named - fixtures if not (REPOSITORY / path).exists()] == []

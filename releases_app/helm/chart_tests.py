"""A chart's tests often have random names. Only `helm test` runs them, so no install or upgrade depends on those."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from project.common.trees import Tree, at, mapping_at
from releases_app.helm import manifests
from releases_app.helm.charts import Chart
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Record

_DECLARES_A_TEST = re.compile(rb"""helm\.sh/hook["']?:\s*["']?test\b""")
_REACHES_OTHER_FILES = re.compile(rb"\{\{[^}]*\b(define|block|set|unset|merge\w*|mustMerge\w*)\b")
_RANDOM_ENDING = re.compile(
    r"""(?m)^\s*name:.*?([\w.-]+)\{\{-?\s*rand[A-Z]\w+ ([0-9]{1,2})\s*(?:\|\s*lower\s*)?-?\}\}["']?\s*$"""
)


def varies_outside(chart: Chart, objects: Sequence[Rendered], hooks: Sequence[Tree]) -> bool:
    """Whether anything but the tests may differ when the chart, which has made these, is rendered again."""
    sources = [*(item.source for item in objects), *(hook.get("path") for hook in hooks if not _is_test(hook))]
    in_use = {_template(str(source or "")) for source in sources}

    def makes_only_tests(name: str, text: bytes) -> bool:
        if "templates/" not in name or not _DECLARES_A_TEST.search(text) or _REACHES_OTHER_FILES.search(text):
            return False
        return in_use.isdisjoint(("", _template(name))) and not chart.mentions(_template(name).encode())

    return not all(makes_only_tests(*each) for each in chart.unrepeatable_files.items())


def without_random_names(record: Record, hooks: Sequence[Rendered]) -> list[Rendered]:
    """For comparing. `*` stands for what a test's template in the record draws at random."""

    def steady_name(item: Rendered) -> str:
        events = str(at(item.body, "metadata", "annotations", manifests.HOOK)).strip()
        template = record.template(item.source.partition("/")[2]) if events in ("test", "test-success") else ""
        for before, length in _RANDOM_ENDING.findall(template):
            if (start := item.name[: -int(length)]).endswith(before):
                return f"{start}*"
        return item.name

    names = [steady_name(item) for item in hooks]
    counts = Counter(names)
    return [
        replace(item, body={**item.body, "metadata": {**mapping_at(item.body, "metadata"), "name": name}})
        if name != item.name and counts[name] == 1
        else item
        for item, name in zip(hooks, names, strict=True)
    ]


def _is_test(hook: Tree) -> bool:
    return hook.get("events") == ["test"]


def _template(path: str) -> str:
    """A rendering names a subchart by its alias, so only the end of the path can be compared."""
    return path.rpartition("templates/")[2]

"""The promotion's form: what it suggests for a release, and what it asks once it comes back."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from project.clusters.labels import as_text
from project.common.errors import Invalid
from project.common.trees import Tree
from releases_app.charts import ordering, sources
from releases_app.releases.models import Release
from releases_app.stacks.desired import wishes
from releases_app.stacks.desired.document import MAX_STAGES, PromotionIn

OFFERED_VERSIONS = 100
OTHERS = "*"  # selects the clusters that no earlier stage has
SOAK = "5m"

_STAGE_KEYS = ("env", "environment", "stage", "tier", "ring")
# The beginnings of words that tell how early a cluster should get a version. Any other counts as 0.
_RANKS = {"dev": -4, "sandbox": -4, "test": -3, "qa": -3, "stag": -2, "uat": -2, "pre": -2, "non": -2, "canary": -1}
_RANKS |= {"prod": 1, "prd": 1, "live": 1}
_FIELDS = {"atOnce": "At once", "onFailure": "On failure"}


@dataclass(frozen=True)
class StageRow:
    clusters: str = ""  # a selector as text; a row without one is left out
    soak: str = ""
    tests: bool = True
    approval: bool = True


def prefilled(releases: Sequence[Release], version: str) -> Tree:
    """`releases` are the same one in each cluster that has it."""
    labels = {each.cluster_id: each.cluster.all_labels for each in releases}
    offers = {
        f"{repository}/{chart}": sources.versions(repository, chart)
        for chart in sorted({each.chart for each in releases})
        for repository in sources.offering(chart)
    }
    chart, version = _suggested_version(releases, offers, version)
    ahead = [each.cluster_id for each in releases if ordering.is_same(each.chart_version, version)]
    selectors = suggested_stages(labels, ahead)
    rows = [
        StageRow(selector, SOAK * (number + 1 < len(selectors)), approval=number > 0)
        for number, selector in enumerate(selectors)
    ]
    return {
        "releases": releases,
        "release": releases[0],
        "offers": [
            (name, [each for at, each in enumerate(versions) if at < OFFERED_VERSIONS or each == version])
            for name, versions in offers.items()
        ],
        "chart": chart,
        "version": version,
        "selectors": _selectors(labels),
        "rows": rows + [StageRow()] * (min(len(labels), MAX_STAGES) - len(rows)),  # a stage takes at least one cluster
    }


def suggested_stages(clusters: wishes.Labels, ahead: Sequence[str] = ()) -> list[str]:
    """By a label that tells the clusters apart, or else one cluster and then the others. Those `ahead` lead a tie."""
    keys = {key for labels in clusters.values() for key in labels} - {"name"}
    for key in sorted(keys, key=lambda key: (key.rpartition("/")[2].lower() not in _STAGE_KEYS, key)):
        groups = defaultdict[str | None, list[str]](list)
        for name, labels in clusters.items():
            groups[labels.get(key)].append(name)
        if 1 < len(groups) <= MAX_STAGES:
            order = {
                f"{key}={value}" if value is not None else OTHERS: (_rank(value or ""), not {*names} & {*ahead})
                for value, names in groups.items()
            }
            first = sorted(order, key=lambda selector: (order[selector], selector == OTHERS, selector))
            if first[-1] == OTHERS or OTHERS not in first:
                return first
            # It would take the clusters of the stages after it, too.
            if len(unlabelled := groups[None]) + len(first) <= MAX_STAGES:
                at = first.index(OTHERS)
                return [*first[:at], *(f"name={name}" for name in unlabelled), *first[at + 1 :]]
    names = sorted(clusters, key=lambda name: (_rank(name), name not in ahead, name))
    return [f"name={name}" for name in names] if len(names) <= 2 else [f"name={names[0]}", OTHERS]


def _rank(text: str) -> int:
    words = re.split(r"[-_.]", text.lower())
    return min((rank for start, rank in _RANKS.items() if any(word.startswith(start) for word in words)), default=0)


def _suggested_version(
    releases: Sequence[Release], offers: Mapping[str, Sequence[str]], wanted: str
) -> tuple[str, str]:
    """The chart is empty unless the release came from it or could have, since unrelated charts share names."""
    running = ordering.newest_first(each.chart_version for each in releases)
    own = offers.keys() & {f"{each.repository}/{each.chart}" for each in releases} or {
        chart for chart, versions in offers.items() if any(ordering.choose(versions, each) for each in running)
    }
    wanted = wanted or (running[0] if len(running) > 1 else "")
    if len(own) == 1 and (found := ordering.choose(offers[chart := own.pop()], wanted)):
        return chart, found
    return "", wanted


def _selectors(clusters: wishes.Labels) -> list[tuple[str, list[str]]]:
    """Each label and each cluster's set of labels, with the clusters that it selects."""
    own = [{key: value for key, value in labels.items() if key != "name"} for labels in clusters.values()]
    single = [{key: value} for labels in own for key, value in labels.items()]
    by_label = {as_text(each): wishes.selected(each, clusters) for each in (*single, *own) if each}
    return [*sorted(by_label.items()), *((f"name={name}", []) for name in sorted(clusters))]


def read(form: Mapping[str, str]) -> PromotionIn:
    chart, _, version = form.get("offer", "").strip().rpartition(" ")
    if not version:
        raise Invalid("Choose a version.")
    rows = [number for number in range(1, MAX_STAGES + 1) if form.get(f"clusters-{number}", "").strip()]
    if not rows:
        raise Invalid("Choose the clusters of at least one stage.")
    fields = {name: form.get(name, "") for name in ("namespace", "name", "onFailure")}
    try:
        stages = [_stage(form, number, is_first=number == rows[0]) for number in rows]
        return PromotionIn.model_validate({**fields, "chart": chart, "version": version, "stages": stages})
    except ValidationError as refused:
        error = refused.errors()[0]
        where = [str(each) for each in error["loc"]]
        stage, field = (f" of stage {rows[int(where[1])]}", where[2]) if len(where) > 2 else ("", where[0])
        raise Invalid(f"“{_FIELDS.get(field, field.capitalize())}”{stage}: {error['msg']}.") from None


def _stage(form: Mapping[str, str], number: int, *, is_first: bool) -> Tree:
    selector, soak, at_once = (form.get(f"{name}-{number}", "").strip() for name in ("clusters", "soak", "at_once"))
    pairs = () if selector == OTHERS else (each.strip().partition("=") for each in selector.split(","))
    return {
        "name": "others" if selector == OTHERS and not is_first else None,
        "clusters": {key: value for key, _, value in pairs},
        "soak": soak or None,
        "atOnce": int(at_once) if at_once.isdecimal() and len(at_once) < 10 else at_once or None,
        "tests": f"tests-{number}" in form,
        "approval": f"approval-{number}" in form,
    }

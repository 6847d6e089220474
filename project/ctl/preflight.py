"""Asks for a preflight check batch by batch, and puts the answers together."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from project.common.trees import Tree
from project.ctl import terminal
from project.ctl.client import Client
from project.ctl.exits import Exit

_EXITS = {"ready": Exit.OK, "breaks": Exit.WOULD_BREAK, "incomplete": Exit.NOT_ALL_CHECKED}


def check(client: Client, given: Namespace) -> Exit:
    path, asked = f"/clusters/{given.cluster}/preflight", {"kube_version": given.kube_version}
    asked["namespace"] = given.namespace
    whole = client.get(path, **asked)
    while whole["next"]:
        terminal.note(f"Checked {whole['checked']} of {whole['count']}.")
        batch = client.get(path, **asked, after=whole["next"])
        whole = batch | {field: whole[field] + batch[field] for field in ("checked", "items", "unchecked")}
    whole["unchecked"] = list(dict.fromkeys(whole["unchecked"]))
    is_open = whole["items"] or whole["unchecked"]
    whole["verdict"] = "breaks" if _breaking(whole) else "incomplete" if is_open else "ready"
    if given.json:
        terminal.document(whole)
    else:
        terminal.say("\n".join(_lines(whole)))
    return _EXITS[whole["verdict"]]


def _breaking(whole: Tree) -> int:
    return sum(bool(item["findings"]) for item in whole["items"])


def _lines(whole: Tree) -> Iterator[str]:
    where = f", in {', '.join(whole['namespaces'])} only" if whole["namespaces"] else ""
    yield f"Cluster {whole['cluster']}, from {whole['current_version']} to {whole['kube_version']}{where}\n"
    for item in whole["items"]:
        name = f"Module {item['module']}" if item["module"] else f"{item['namespace']}/{item['name']}"
        yield name + (f" ({item['chart']})" if item["chart"] else "")
        for fix, findings in groupby(item["findings"], itemgetter("fix")):
            yield from (f"  Breaks: {finding['message']}" for finding in findings)
            yield f"    Fix: {fix}"
        yield from (f"  Not checked: {why}" for why in item["unchecked"])
        if newer := item["newer_chart"]:
            yield f"  Newer chart: {newer['chart']} {newer['version']} passes this check with the release's values."
        yield from (f"  Note: {note}" for note in item["notes"])
        yield ""
    yield from (f"Not checked: {why}" for why in whole["unchecked"])
    breaking, listed = _breaking(whole), len(whole["items"])
    counts = f"{whole['checked'] - listed} ready, {breaking} would break, {listed - breaking} not fully checked"
    yield f"Releases and modules: {counts}."

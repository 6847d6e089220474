"""What one edit of the ConfigMap costs, and when it reaches other modules. The engine runs inside the test process."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from django.db import connection
from django.db.models.signals import post_init
from django.test.utils import CaptureQueriesContext

from modules_app.config import config_map, journal
from modules_app.controller import watches
from modules_app.models import Global, Module, Phase
from modules_app.operations import converge, save_settings, steps
from modules_app.service import settings as module_settings
from project.kube.watch import Event
from project.operations import steering
from project.operations.interruptions import LeaseLost
from project.operations.models import Operation
from tests.support.engine import ADA
from tests.support.files import write_files

# It agrees unless its own settings say otherwise, and notes what it was given.
SCRIPT = """#!/bin/sh
jq -c '[(keys - ["global"])[0], .global.enabledModules]' "$VALUES_PATH" >> "${0%/*/*/*}/asked"
jq 'all(.[]; .veto | not)' "$VALUES_PATH" > "$MODULE_ENABLED_RESULT"
"""
SCRIPTED = ["a", "b", "c"]


@dataclass
class Site:
    """Modules without charts, and the ConfigMap's watch, which hears only what `edit` tells it."""

    folder: Path
    cluster: object
    engine: object

    def __post_init__(self):
        self.path = f"{config_map.collection_path()}/addon-operator"
        self.watch = watches._ConfigMapListener(None)

    def start(self):
        for name in SCRIPTED:
            write_files(self.folder / f"modules/010-{name}", {"values.yaml": f"{name}Enabled: true", "enabled": SCRIPT})
        write_files(self.folder / "modules/030-d", {"values.yaml": "dEnabled: true"})
        created = self.cluster.api.create(config_map.collection_path(), {"metadata": {"name": "addon-operator"}})
        self.watch.listed(iter([[created]]))
        self.settle()

    def grow_to(self, count):
        for number in range(Module.objects.count(), count):
            write_files(self.folder / f"modules/020-m{number}", {"values.yaml": f"m{number}: {{size: 1}}"})
        converge.request("Files changed.")
        self.settle()

    def edit(self, is_seen=True, **data):
        edited = self.cluster.api.patch(self.path, {"data": data})
        if is_seen:
            self.watch.changed([Event("MODIFIED", edited)])

    def settle(self):
        """Returns the modules that ran, and what each `enabled` script that ran was given."""
        runs, asked = Operation.objects.filter(kind=steps.RUN, started_at=None), self.folder / "asked"
        newest = Operation.objects.exclude(started_at=None).values_list("id", flat=True).first() or 0
        asked.write_text("")
        self.engine.settled(Operation.objects.first())
        assert not runs.unfinished() and not Operation.objects.unfinished()
        ran = Operation.objects.filter(kind=steps.RUN, id__gt=newest).values_list("target", flat=True)
        return sorted(target.removeprefix("module:") for target in ran), asked.read_text().split()


@pytest.fixture
def site(tmp_path, cluster, namespace, settings, engine):
    settings.KUBECONFIG, settings.MODULES_NAMESPACE = str(cluster.kubeconfig), namespace
    settings.MODULES_DIR = str(tmp_path / "modules")
    site = Site(tmp_path, cluster, engine)
    site.start()
    return site


def values_of(name):
    return Module.objects.get(name=name).values


def test_an_edit_or_a_save_costs_the_same_among_5_and_500_modules(site, monkeypatch):
    scandir, scanned, loaded = os.scandir, [], []

    def note_row(instance, **_):
        loaded.append(instance.name)

    def cost(change, folder, asked, most_statements):
        scanned.clear(), loaded.clear()
        with CaptureQueriesContext(connection) as statements:
            change()
            assert site.settle() == ([folder[-1]], asked)
        folders = {path.relative_to(site.folder).parts[1:2] for path in scanned if path.is_relative_to(site.folder)}
        assert (set(loaded), folders) == ({folder[-1]}, {(folder,)})
        assert len(statements) <= most_statements
        # The engine's own number varies by a few, with the moments at which its heartbeat stores the steps.
        return sum('"modules_' in each["sql"] for each in statements), len(loaded)

    def save(size):
        site.engine.deliver(module_settings.changing(ADA, "d", values={"size": size}).submit())
        site.edit()  # its echo

    def costs(size):
        edit = cost(lambda: site.edit(b=f"size: {size}"), "010-b", ['["b",["a"]]'], 215)
        saved = cost(lambda: save(size), "030-d", [], 315)
        assert values_of("b") == values_of("d") == {"size": size}
        return edit, saved

    monkeypatch.setattr(os, "scandir", lambda path: scanned.append(Path(str(path))) or scandir(path))
    post_init.connect(note_row, Module)  # it goes with the function
    site.grow_to(5)
    costs(1)  # the first of anything costs more
    among_few = costs(5)
    site.grow_to(500)
    assert costs(500) == among_few


def test_an_edit_that_changes_a_scripts_answer_reaches_all_modules(site):
    site.edit(b="veto: true")
    ran, asked = site.settle()
    assert (Global.get().enabled_modules, ran, asked[-1]) == (["a", "c", "d"], ["a", "c", "d"], '["c",["a"]]')
    site.edit(b="veto: false")
    assert site.settle()[1][-1] == '["c",["a","b"]]'


@pytest.mark.parametrize(
    ("edit", "is_seen"),
    [({"global": "size: 1"}, True), ({"cEnabled": "true"}, True), ({"a": None}, True), ({"c": "size: 1"}, False)],
    ids=["global", "a flag", "a key that is gone", "a key that the watch has not seen"],
)
def test_what_may_reach_further_has_every_script_asked(site, edit, is_seen):
    site.edit(a="size: 1")
    assert site.settle() == (["a"], ['["a",[]]'])
    site.edit(b="size: 1")
    site.edit(is_seen, **edit)
    assert site.settle()[1][:3] == ['["a",[]]', '["b",["a"]]', '["c",["a","b"]]']


@pytest.mark.parametrize(("file", "flags"), [("010-b/values.yaml", "bEnabled: true\n"), ("values.yaml", "")])
def test_new_settings_run_with_the_files_as_they_are_now(site, file, flags):
    write_files(site.folder / "modules", {file: f"{flags}b: {{colour: red}}"})
    site.edit(b="size: 1")
    assert (site.settle()[0], values_of("b")) == (["b"], {"colour": "red", "size": 1})


def test_a_converge_that_is_replaced_or_cancelled_loses_nothing(site):
    site.edit(a="size: 1")
    assert site.engine.deliver(Operation.objects.first()).reason == "Waiting for a."
    site.edit(b="size: 2")
    steering.cancel(ADA, Operation.objects.first().id)
    site.edit(c="size: 3")
    site.settle()
    assert [values_of(name)["size"] for name in SCRIPTED] == [1, 2, 3]
    assert {module.status for module in Module.objects.all()} == {"ready"}

    write_files(site.folder / "modules/010-a", {"values.yaml": "aEnabled: true\na: {colour: red}"})
    converge.request("Files changed.")
    site.edit(b="size: 4")
    assert site.settle()[0] == ["a", "b"]


def test_a_save_that_is_cancelled_after_it_lost_its_worker_still_takes_effect(site, monkeypatch):
    def lose_worker(run):
        raise LeaseLost

    monkeypatch.setattr(save_settings, "_prepare_converge", lose_worker)
    save = site.engine.deliver(module_settings.changing(ADA, "d", values={"size": 7}).submit())
    assert steering.cancel(ADA, save.id).state == "cancelled"
    site.edit()  # its echo
    assert (site.settle()[0], values_of("d")) == (["d"], {"size": 7})


def test_a_converge_does_not_count_an_edit_as_done_that_came_after_it_had_read_them(engine):
    Module.objects.create(name="b", order=10, path="010-b", enabled=True, config_is_known=True, phase=Phase.READY)
    journal.record("config", None)
    earlier = converge.request("An edit.")
    earlier.steps.exclude(name="check").update(state="succeeded")
    journal.record("config", {"data": {"b": "size: 1"}})
    later = steering.cancel(ADA, converge.request("Another.", is_for_edits=True).id)

    assert engine.deliver(earlier).state == "succeeded"
    (due,) = Module.objects.due(Global.get())
    assert (due.status, due.stopped_in) == ("not applied", later.id)


def test_a_converge_that_goes_back_does_not_take_its_after_all_hooks_for_before_all(engine):
    hooks, operation = engine.run(engine.kind()), converge.request("A reload.")
    operation.steps.exclude(name="beforeAll").update(state="succeeded")
    Operation.objects.filter(id=operation.id).update(memo={"awaited": {"afterAll": hooks.id}, "asked": ["b"]})

    memo = converge.KIND.memo.read(engine.deliver(operation).memo)
    assert (memo.asked, memo.awaited) == ([], {"afterAll": hooks.id})
    assert operation.steps.get(name="beforeAll").note == "No hook is left to run."

import pytest

from modules_app import desired
from modules_app.desired import CONFIG_MAP, GLOBAL_HOOK, Flag
from releases_app.helm.charts import Chart

OWN_FILE = "010-web/values.yaml"
PLAIN, CURIOUS = (Chart({"Chart.yaml": b"name: web", "templates/a": text}) for text in (b"", b".enabledModules"))


@pytest.mark.parametrize(
    ("in_file", "from_hook", "in_config", "expected"),
    [
        (None, None, None, Flag(False)),
        (True, None, None, Flag(True, OWN_FILE)),
        (True, "false", None, Flag(False, GLOBAL_HOOK)),
        (True, False, True, Flag(True, CONFIG_MAP)),
        (True, True, False, Flag(False, CONFIG_MAP)),
    ],
)
def test_the_last_flag_wins(in_file, from_hook, in_config, expected):
    said = {"in_file": in_file, "from_hooks": {"webEnabled": from_hook}, "in_config": in_config}
    assert desired.flag_of("web", file=OWN_FILE, **said) == expected


@pytest.mark.parametrize(
    ("was_enabled", "earlier_source", "flag", "something_vanished", "is_asked"),
    [
        pytest.param(None, "", Flag(False, CONFIG_MAP), False, False, id="found disabled"),
        pytest.param(True, OWN_FILE, Flag(False, CONFIG_MAP), True, True, id="turned off in the ConfigMap"),
        pytest.param(False, "", Flag(False, CONFIG_MAP), False, True, id="confirmed in the ConfigMap"),
        pytest.param(False, CONFIG_MAP, Flag(False, CONFIG_MAP), False, False, id="still as it was found"),
        pytest.param(True, OWN_FILE, Flag(False, OWN_FILE), False, True, id="turned off in its file"),
        pytest.param(True, OWN_FILE, Flag(True, OWN_FILE), False, True, id="its script says no"),
        pytest.param(True, OWN_FILE, Flag(True, OWN_FILE), True, False, id="its script misses something"),
        pytest.param(True, CONFIG_MAP, Flag(False, OWN_FILE), False, False, id="its key is gone"),
        pytest.param(True, OWN_FILE, Flag(False, "values.yaml"), False, False, id="its file is gone"),
    ],
)
def test_who_asked_for_a_removal(was_enabled, earlier_source, flag, something_vanished, is_asked):
    facts = {"was_enabled": was_enabled, "earlier_source": earlier_source, "something_vanished": something_vanished}
    assert desired.removal_is_asked(flag=flag, **facts) is is_asked


@pytest.mark.parametrize(
    ("chart", "installed", "is_given"),
    [
        (PLAIN, None, True),
        (PLAIN, {"global": {"enabledModules": []}}, True),
        (PLAIN, {"global": None}, False),
        (CURIOUS, {}, True),
    ],
)
def test_a_release_that_went_without_the_enabled_modules_stays_so(chart, installed, is_given):
    values = desired.values_for(chart, {"global": {"enabledModules": ["web"]}}, installed)
    assert ("enabledModules" in values["global"]) is is_given


@pytest.mark.parametrize(("chart", "differs"), [(PLAIN, False), (CURIOUS, True)])
def test_the_enabled_modules_count_only_for_a_chart_that_names_them(chart, differs):
    one, other = (desired.fingerprint(chart, {"global": {"enabledModules": names}}, None) for names in ([], ["db"]))
    assert (one != other) is differs

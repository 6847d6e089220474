import json

import pytest

from project.common.errors import Invalid
from project.common.trees import same
from project.ctl import helm_set
from tests.support.chart_servers import helm
from tests.support.files import write_files

BELOW = {"list": [{"a": 1}, "text"], "map": {"a": 1}, "text": "x", "nothing": None}
CASES = [
    ("@.a=1,@.b=-2,@.c=+3,@.d=0,@.e=-07", {"a": 1, "b": -2, "c": 3, "d": 0, "e": -7}),
    ("@.a=007,@.b=1.10,@.c=1e3,@.d=1_0,@.e=yes", {"a": "007", "b": "1.10", "c": "1e3", "d": "1_0", "e": "yes"}),
    ("@.a=9223372036854775808", {"a": "9223372036854775808"}),
    ("@.a=TRUE,@.b=False,@.c=Null", {"a": True, "b": False, "c": None}),
    ("@.a=,@.b=", {"a": "", "b": ""}),
    ("@.a=x=y.z[0] ü,", {"a": "x=y.z[0] ü"}),
    (r"@.a\.b=x\,y,@.c=\{z\},@.d=\\e\n", {"a.b": "x,y", "c": "{z}", "d": "\\en"}),
    ("@.a=x\\", {"a": "x"}),
    (r"@.a={1,b\,c,true},@.b={}", {"a": [1, "b,c", True], "b": [""]}),
    ("@.a[2]=x,@.b[0][1]=y,@.c[1].d=z", {"a": [None, None, "x"], "b": [[None, "y"]], "c": [None, {"d": "z"}]}),
    ("@.list[0].b=2,@.list[1].c=3", {"list": [{"a": 1, "b": 2}, {"c": 3}]}),
    ("@.map.b=2,@.text={y}", {"map": {"a": 1, "b": 2}, "text": ["y"]}),
]


def applied(text, **options):
    values = {"at": json.loads(json.dumps(BELOW))}
    helm_set.apply(text.replace("@", "at"), values, **options)
    return values["at"]


@pytest.mark.parametrize(("text", "changes"), CASES)
def test_it_changes_what_it_names(text, changes):
    assert same(applied(text), BELOW | changes)


@pytest.mark.parametrize(("flag", "read"), [("--set", helm_set.typed), ("--set-string", str)])
def test_helm_reads_them_alike(tmp_path, flag, read):
    names = {f"case{number}": text for number, (text, _) in enumerate(CASES)}
    chart = {"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": "a: {{ toJson .Values }}"}
    write_files(tmp_path, {**chart, "below.json": json.dumps(dict.fromkeys(names, BELOW))})
    flags = [f"{flag}={text.replace('@', name)}" for name, text in names.items()]
    printed = helm("template", tmp_path, "--values", tmp_path / "below.json", *flags)
    assert json.loads(printed.partition("\na: ")[2]) == {name: applied(text, read=read) for name, text in names.items()}


@pytest.mark.parametrize(
    "text",
    [
        *("@.a", "@.a,b=1", "@..a=1", "@.a={hunter2", "@.a[x]=1", "@.a[-1]=1", "@.a[65537]=1", "@.a[0]b=1", "@.a[0"),
        *("@.text.a=hunter2", "@.map[0]=1", "@.nothing.a=1", "@.list[1][0]=1"),
        pytest.param("@" + ".a" * 31 + "=1", id="dots"),
        pytest.param("@.a" + "[0]" * 5000 + "=1", id="brackets"),
    ],
)
def test_a_mistake_is_refused_without_the_value(text):
    with pytest.raises(Invalid) as refusal:
        applied(text)
    assert "hunter2" not in str(refusal.value)

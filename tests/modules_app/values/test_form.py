import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from django.template import Context, Engine
from hypothesis import given, settings
from hypothesis import strategies as st

from modules_app.values import form
from modules_app.values.violations import Violations
from project.common import yaml

SECRET = "<secret:1a2b3c4d5e>"
SCHEMA = yaml.load_mapping(
    """
    additionalProperties: false
    required: [replicas]
    properties:
      replicas: {type: integer, title: Replicas, description: <b>Pods</b>, minimum: 1, maximum: 9}
      ratio: {type: number}
      debug: {type: boolean}
      level: {enum: [info, "1", 1, ""]}
      host: {type: string}
      tls: {properties: {crt: {type: string}, a.b/c: {type: string}}}
      hosts: {type: array}
      labels: {type: object, additionalProperties: true}
      limit: {oneOf: [{type: integer}, {type: string}]}
    """,
    "schema",
)
TEMPLATES = Engine(dirs=[Path(__file__).parents[3] / "templates"], builtins=["project.web.badges", "project.web.tags"])


def render(fields):
    return TEMPLATES.get_template("modules/fields.html").render(Context({"fields": fields}, use_l10n=False))


class Browser(HTMLParser):
    """Posts a page as the HTML standard says, with all that it does to line breaks."""

    def __init__(self, page):
        super().__init__()
        self.posted, self.labelled, self.ids, self._open = {}, [], [], None
        self.feed(re.sub("\r\n?", "\n", page).replace("\0", "\ufffd"))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "label":
            self.labelled.append(given["for"])
        elif tag in ("input", "select", "textarea"):
            self._open = (tag, given["name"])
            self.ids.append(given["id"])
            self.posted[given["name"]] = given.get("value", "").replace("\n", "")
        elif tag == "option" and "selected" in given:
            self.posted[self._open[1]] = given["value"]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.posted[self._open[1]] = data.removeprefix("\n").replace("\n", "\r\n")
            self._open = None


def submit(config, changes, schema=SCHEMA):
    return form.read(schema, config, {**Browser(render(form.fields(schema, config, {}))).posted, **changes})


keys = st.sampled_from(["a", "b", "crt", "", "a.b", "a/b", "a~1b", "a%2Fb", "a b", "a\nb", "é"])
texts = st.text("a \t\r\n\0<&\"'#:.-\x85\u2028\ufeffé", max_size=6) | st.sampled_from([SECRET, "null", "1", "\na\n\n"])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda v: st.lists(v, max_size=2) | st.dictionaries(keys, v, max_size=3), max_leaves=4)
plain_schemas = st.sampled_from([{}, *SCHEMA["properties"].values(), {"type": "string"}])


@st.composite
def sections(draw, depth=2):
    """A schema, and a section that mostly has its keys but seldom its types."""
    properties, section = {}, {}
    for key in draw(st.lists(keys, max_size=4, unique=True)):
        nested = depth and draw(st.booleans())
        schema, value = draw(sections(depth - 1) if nested else st.tuples(plain_schemas, texts | values))
        if draw(st.integers(0, 4)) < 4:
            properties[key] = schema
        if draw(st.integers(0, 4)) < 4:
            section[key] = value
    return {"properties": properties, "additionalProperties": draw(st.booleans())}, dict(reversed(section.items()))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(sections(), st.dictionaries(keys, values, max_size=3))
def test_an_untouched_form_gives_back_the_section_exactly(case, inherited):
    schema, config = case
    browser = Browser(render(form.fields(schema, config, inherited)))
    assert json.dumps(form.read(schema, config, browser.posted)) == json.dumps(config)
    assert browser.labelled == browser.ids
    assert len(browser.posted) == len(browser.ids)
    assert all(name.startswith("/") for name in browser.posted)


def test_each_kind_of_schema_gets_its_control():
    kinds = [field.kind for field in form.fields(SCHEMA, {}, {})]
    assert kinds == ["number", "number", "select", "select", "text", "group", "yaml", "yaml", "yaml"]


@pytest.mark.parametrize(
    ("key", "value", "kind", "text"),
    [
        ("host", "a\nb", "lines", "a\nb"),
        ("host", "", "yaml", '""'),
        ("host", None, "yaml", "null"),
        ("replicas", "3", "yaml", '"3"'),
        ("replicas", SECRET, "number", SECRET),
        ("debug", "yes", "select", '"yes"'),
        ("tls", False, "yaml", "false"),
        ("stray", {}, "yaml", "{}"),
    ],
)
def test_an_awkward_value_is_shown_as_it_is_and_can_be_unset(key, value, kind, text):
    [field] = [field for field in form.fields(SCHEMA, {key: value}, {}) if field.key == key]
    assert (field.kind, field.text, field.unknown) == (kind, text, key == "stray")
    assert submit({key: value}, {field.name: ""}) == {}


def test_what_is_inherited_and_what_is_asked_are_shown():
    page = render(form.fields(SCHEMA, {}, {"replicas": 2, "debug": False, "tls": {"crt": "x"}}))
    for part in ('placeholder="2"', 'placeholder="x"', "Inherit (false)", "Inherit (not set)", ">required<"):
        assert part in page
    assert "A whole number · at least 1 · at most 9" in page
    assert "&lt;b&gt;Pods" in page


@pytest.mark.parametrize(
    ("name", "text", "section"),
    [
        ("/replicas", " 010 ", {"replicas": 10}),
        ("/replicas", "2.0", {"replicas": 2}),
        ("/replicas", SECRET, {"replicas": SECRET}),
        ("/ratio", "-.5", {"ratio": -0.5}),
        ("/debug", "false", {"debug": False}),
        ("/level", '"1"', {"level": "1"}),
        ("/level", "1", {"level": 1}),
        ("/level", '""', {"level": ""}),
        ("/host", "no", {"host": "no"}),
        ("/tls/crt", "a\r\nb\r\n", {"tls": {"crt": "a\nb\n"}}),
        ("/tls/a.b~1c", "y", {"tls": {"a.b/c": "y"}}),
        ("/hosts", f"- a\r\n- {SECRET}", {"hosts": ["a", SECRET]}),
        ("/hosts", "# null", {}),
        ("/limit", "null # off", {"limit": None}),
        ("/other", "1", {}),
    ],
)
def test_typed_text_becomes_a_value(name, text, section):
    assert json.dumps(submit({}, {name: text})) == json.dumps(section)


def test_an_edit_keeps_the_order_and_leaves_the_old_section_alone():
    config = {"tls": {"crt": SECRET}, "stray": None, "replicas": 1}
    section = submit(config, {"/replicas": "2", "/debug": "true", "/tls/a.b~1c": "y"})
    assert list(section) == ["tls", "stray", "replicas", "debug"]
    assert section["tls"] == {"crt": SECRET, "a.b/c": "y"}
    assert config == {"tls": {"crt": SECRET}, "stray": None, "replicas": 1}


def test_a_group_goes_with_its_last_value():
    assert submit({"tls": {"crt": "a"}, "host": "b"}, {"/tls/crt": ""}) == {"host": "b"}


def test_a_field_that_is_not_posted_is_kept():
    assert form.read(SCHEMA, {"host": "a"}, {}) == {"host": "a"}


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("replicas", "1.5", "must be a whole number"),
        ("replicas", "9" * 5000, "must be a whole number"),
        ("ratio", "1,5", "must be a number"),
        ("ratio", "1e999", "must be a number"),
        ("debug", "hunter2", "must be one of the choices"),
        ("hosts", "[hunter2", "is not valid YAML: line 2"),
        ("hosts", "a\n---\nb", "must be one YAML document"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_names_the_field(key, text, message):
    with pytest.raises(Violations, match=f"^The form: {key} {message}") as caught:
        submit({}, {f"/{key}": text})
    assert [path for path, _ in caught.value.found] == [(key,)]
    assert text not in str(caught.value)


def test_a_refused_form_keeps_what_was_typed_and_marks_the_fields():
    found = [(("ratio",), "must be a number"), (("hosts", 0), "must be text"), (("tls", "ca"), "is required")]
    fields = form.fields(SCHEMA, {"ratio": 1}, {}, {"/ratio": "1,5"}, found)
    assert {field.key: field.errors for field in fields if field.errors} == {
        "ratio": ["This must be a number."],
        "hosts": ["[0] must be text."],
        "tls": ["ca is required."],
    }
    assert Browser(render(fields)).posted["/ratio"] == "1,5"


def test_a_free_form_section_is_one_yaml_field():
    schema = {"additionalProperties": True}
    assert submit({"a": 1}, {"/": "b: 2"}, schema) == {"b": 2}
    assert submit({"a": 1}, {"/": ""}, schema) == {}
    with pytest.raises(Violations, match="the section must be a mapping"):
        submit({}, {"/": "- a"}, schema)

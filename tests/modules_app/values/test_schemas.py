import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

from modules_app.folders import openapi
from modules_app.values.schemas import Schemas
from modules_app.values.violations import Violations
from project.common import yaml
from project.common.errors import Invalid, TooLarge

FOLDER = "020-gateway/openapi"


@pytest.fixture
def load(tmp_path):
    def load(config=None, values=None, beside=None):
        for name, content in {"config-values.yaml": config, "values.yaml": values, **(beside or {})}.items():
            if content is not None:
                (tmp_path / FOLDER).mkdir(parents=True, exist_ok=True)
                (tmp_path / FOLDER / name).write_text(content if isinstance(content, str) else yaml.dump(content))
        loaded = openapi.load(tmp_path / FOLDER, FOLDER)
        return Schemas(**json.loads(json.dumps(dataclasses.asdict(loaded))))

    return load


def found(check, section):
    try:
        check(section, "gateway", "The ConfigMap")
    except Violations as violations:
        return violations.found
    return []


def one(schema):
    return f"properties: {{x: {schema}}}"


def test_no_files_and_empty_files_check_nothing(load):
    assert load() == load("# later\n", "") == Schemas()
    assert found(Schemas().check_config, {"a": 1}) == found(Schemas().check_for_helm, {"a": 1}) == []


def test_the_message_names_source_field_and_file(load):
    with pytest.raises(Violations) as caught:
        load("properties: {replicas: {minimum: 1}}").check_config({"replicas": 0}, "gateway", "The ConfigMap")
    assert str(caught.value) == f"The ConfigMap: gateway.replicas must be at least 1 ({FOLDER}/config-values.yaml)."
    assert caught.value.found == [(("replicas",), "must be at least 1")]


def test_five_violations_are_listed(load):
    with pytest.raises(Violations, match=r"gateway.x\[4\] must be text, not null; and 3 more \(") as caught:
        load(one("{items: {type: string}}")).check_config({"x": [None] * 8}, "gateway", "Here")
    assert len(caught.value.found) == 8


@pytest.mark.parametrize(
    ("schema", "good", "bad", "message"),
    [
        ("{type: integer}", 1.0, 1.5, "must be a whole number, not a fraction"),
        ("{type: integer}", 1, True, "must be a whole number, not a boolean"),
        ("{type: string}", "1", 1, "must be text, not a number (put it in quotes)"),
        ("{type: [string, array]}", [], None, "must be text or a list, not null"),
        ("{type: boolean, nullable: true}", None, "hunter2", "must be true or false, not text"),
        ("{enum: [a, 1], nullable: true}", None, True, 'must be one of "a", 1'),
        ("{maximum: 3, exclusiveMaximum: true}", 2, 3, "must be less than 3"),
        ("{multipleOf: 0.1}", 0.3, 0.35, "must be a multiple of 0.1"),
        ("{maxLength: 1}", "é", "hunter2", "must have at most 1 character"),
        ("{minItems: 2}", [1, 2], ["hunter2"], "must have at least 2 items"),
        ("{uniqueItems: true}", [1, True], ["hunter2"] * 2, "must not hold the same item twice"),
        ("{items: [{}], additionalItems: false}", [1], [1, "hunter2"], "must have no items after the first 1"),
        (r"{pattern: '^\pL[[:digit:]]\z'}", "é1", "hunter2", r"must match the pattern ^\pL[[:digit:]]\z"),
        ("{pattern: '^a$'}", "a", "a\n", "must match the pattern ^a$"),
        ("{pattern: '^(a+)+$'}", "aa", "a" * 5000 + "!", "must match the pattern ^(a+)+$"),
        ("{not: {type: string}}", 1, "hunter2", "has a form that the schema rules out"),
        ("{oneOf: [{minimum: 1}, {minimum: 2}]}", 1, 2, "fits several of the allowed forms, and must fit only one"),
        (
            "{anyOf: [{type: integer}, {pattern: '%$'}]}",
            "5%",
            "hunter2",
            "fits none of the allowed forms: it must be a whole number, not text, or it must match the pattern %$",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_keywords_are_explained_without_the_value(load, schema, good, bad, message):
    schemas = load(one(schema))
    assert found(schemas.check_config, {"x": good}) == []
    assert found(schemas.check_config, {"x": bad}) == [(("x",), message)]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("byte", "aGk=", "a"),
        ("cidr", "10.0.0.1/8", "10.0.0.1"),
        ("date", "2030-01-31", "2030-02-31"),
        ("date-time", "2030-01-31T12:00:00.123456789Z", "2030-01-31"),
        ("duration", "1h30m", "soon"),
        ("email", "a@example.com", "a"),
        ("hostname", "a-b.example.com", "a b"),
        ("int32", 2**31 - 1, 2**31),
        ("ipv4", "10.0.0.1", "10.0.0"),
        ("ipv6", "::1", "10.0.0.1"),
        ("mac", "00:11:22:aa:bb:cc", "00:11"),
        ("uri", "https://example.com", "example"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
    ],
)
def test_formats(load, name, good, bad):
    schemas = load(one(f"{{format: {name}}}"))
    assert found(schemas.check_config, {"x": good}) == []
    assert [path for path, _ in found(schemas.check_config, {"x": bad})] == [("x",)]


def test_unknown_missing_and_dependent_keys(load):
    schemas = load("{required: [host], dependencies: {a: [b]}, properties: {a: , b: , host: , logLevel: }}")
    assert found(schemas.check_config, {"a": 1, "loglevl": 1}) == [
        (("host",), "is required"),
        (("b",), "is required with a"),
        (("loglevl",), "is not in the schema (did you mean logLevel?)"),
    ]


@pytest.mark.parametrize(
    ("schema", "value", "refused"),
    [
        ("{type: object}", {"a": 1}, [("x", "a")]),
        ("{items: {type: object}}", [{"a": 1}], [("x", 0, "a")]),
        ("{additionalProperties: true}", {"a": 1}, []),
        ("{additionalProperties: {}}", {"a": 1}, []),
        ("{additionalProperties: {type: string}}", {"a": 1}, [("x", "a")]),
        ("{additionalProperties: false, properties: {a: {type: object}}}", {"a": {"b": 1}}, []),
        ("{items: {additionalProperties: true, properties: {a: {}}}}", [{"a": {"b": 1}}], [("x", 0, "a", "b")]),
        (r"{patternProperties: {'^\pL$': {type: object}}}", {"a": {"b": 1}, "1": 1}, [("x", "1")]),
        ("{properties: {a: {}, b: {}}, allOf: [{properties: {a: {}}}]}", {"a": 1, "b": 1}, []),
    ],
)
def test_where_objects_are_closed(load, schema, value, refused):
    assert [path for path, _ in found(load(one(schema)).check_config, {"x": value})] == refused


def test_defaults_fill_gaps_in_what_exists(load):
    schemas = load("""
        required: [absent]
        properties:
          absent: {default: false}
          set: {default: 1}
          noParent: {properties: {a: {default: 1}}}
          parent: {default: &empty {}, properties: {a: {default: 1}}}
          other: {default: *empty, properties: {b: {default: 2}}}
          list: {items: {properties: {a: {default: 1}}}}
    """)
    section = {"set": None, "list": [{}, {"a": 2}]}
    filled = {"set": None, "list": [{"a": 1}, {"a": 2}], "absent": False, "parent": {"a": 1}, "other": {"b": 2}}
    assert schemas.with_config_defaults(section) == filled
    assert schemas.with_values_defaults(section) == section == {"set": None, "list": [{}, {"a": 2}]}
    assert found(schemas.check_config, {}) == []


def test_defaults_that_multiply_are_refused(load):
    schema = {}
    for _ in range(6):
        schema = {"properties": {"a": {"default": [{"b": [0] * 100}] * 20, "items": schema}}}
    with pytest.raises(TooLarge, match=r"defaults of .*config-values\.yaml"):
        load(schema).with_config_defaults({})


def test_x_extend_pulls_in_the_config_schema(load):
    config = """
        {title: Gateway, required: [a], x-note: 1, definitions: {count: {type: integer}},
         properties: {a: {default: 1}, b: {type: string}}, patternProperties: {^p: {}}}
    """
    values = "required: [c]\nproperties: {b: {$ref: '#/definitions/count'}, c: {}}\nx-extend: {schema: any.yaml}"
    schemas = load(config, values)
    assert (schemas.values["title"], schemas.values["x-note"], schemas.values["required"]) == ("Gateway", 1, ["a", "c"])
    assert schemas.with_values_defaults({}) == {"a": 1}
    assert found(schemas.check_values, {"a": 1, "b": 2, "c": 3, "p": 4}) == []
    assert found(load(config, "type: object").check_values, {"a": 1}) == [(("a",), "is not in the schema")]


def test_x_required_for_helm_counts_only_before_helm(load):
    schemas = load(values="{x-required-for-helm: [a], properties: {a: , b: {x-required-for-helm: cert}}}")
    assert found(schemas.check_values, {"b": {}}) == []
    assert dict(found(schemas.check_for_helm, {"b": {}})) == {("a",): "is required", ("b", "cert"): "is required"}


def test_references_are_relative_to_their_file(load):
    shared = "{port: {$ref: '#/a~1b/0'}, a/b: [{type: integer, default: 80}]}"
    config = one("{$ref: '../../shared.yaml#/port', default: 1, title: Port}")
    schemas = load(config, beside={"../../shared.yaml": shared})
    assert schemas.config["properties"]["x"]["title"] == "Port"
    assert schemas.with_config_defaults({}) == {"x": 80}
    with pytest.raises(Invalid, match=r"^shared.yaml: port.type must be one of"):
        load(config, beside={"../../shared.yaml": "port: {type: int}"})


def test_data_and_property_names_are_not_taken_for_keywords(load):
    schemas = load("{$schema: 'http://json-schema.org/draft-07/schema#', properties: {id: {default: {$ref: a}}}}")
    assert schemas.with_config_defaults({}) == {"id": {"$ref": "a"}}
    assert found(schemas.check_config, {}) == [(("id", "$ref"), "is not in the schema")]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("string", "x must be a schema"),
        ("{type: int}", "x.type must be one of array, "),
        ("{required: true}", "x.required must be a list of property names"),
        ("{minimum: '1'}", "x.minimum must be a number"),
        ("{exclusiveMinimum: 1}", "x.exclusiveMinimum must be true or false"),
        ("{oneOf: [{}, 1]}", "x.oneOf[1] must be a schema"),
        ("{pattern: '(?!a)'}", "x.pattern is not a regular expression in Go's syntax"),
        ("{$ref: '#/definitions/no'}", "points to #/definitions/no, which does not exist"),
        ("{$ref: no.yaml}", "points to no.yaml, which is not a file"),
        ("{$ref: .}", "points to ., which is not a file"),
        ("{$ref: 'http://127.0.0.1:1/a.yaml'}", "is a URL"),
        ("{$ref: '#'}", "cannot be recursive"),
        ("{items: {$ref: 'config-values.yaml#/properties/x'}}", "cannot be recursive"),
        ("{x-deckhouse-validations: [{expression: 'true'}]}", "each with an expression and a message"),
        ("{x-deckhouse-validations: [{expression: 'a >', message: m}]}", "syntax error in rule 1"),
    ],
)
def test_a_bad_file_is_named_with_its_field(load, schema, message):
    with pytest.raises(Invalid, match=rf"^{FOLDER}/config-values.yaml: properties\.x") as caught:
        load(one(schema))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("levels", "width", "leaf", "message"),
    [(9, 9, {}, "20,000 schemas"), (50, 1, {}, "40 schemas deep"), (3, 9, {"title": "a" * 100_000}, "8 MiB")],
)
def test_references_expand_within_limits(load, levels, width, leaf, message):
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/definitions/d{n + 1}"}] * width} for n in range(levels)}
    with pytest.raises(TooLarge, match=message):
        load({"$ref": "#/definitions/d0", "definitions": {**steps, f"d{levels}": leaf}})


def ruled(expression):
    return {"additionalProperties": True, "x-deckhouse-validations": [{"expression": expression, "message": "No."}]}


@pytest.mark.parametrize(
    ("expression", "outcome"),
    [
        ("self.a < self.f", "breaks a rule: No"),
        ("self.a == 2 && 1 < self.f && self.a in [1, 2] && self.a + 1 == 3.0 && self.a / 4.0 == 0.5", None),
        ("self.a != 'two' && self.s != null && self.l == [{'k': 1}] && 'k' in self.l[0]", None),
        ("self.s.matches('^hunt') && size(self.l) == 1 && self.l.all(i, i.k > 0) && self.b == true", None),
        ("self.l.exists(i, i.k == 2)", "breaks a rule: No"),
        ("has(self.unset)", "breaks a rule: No"),
        ("self.unset > 1", None),
        ("self['unset'][0] == 1 || self.other == 1", None),
        ("self.unset ? false : false", None),
        ("self.l.filter(i, i.unset == 1).size() == 5", None),
        ("self.l.map(i, i.unset).size() == 5", None),
        ("self.a == oldSelf.a + 1", None),
        ("self.s == 'oldSelf'", "breaks a rule: No"),
        ("self.a", "cannot be checked by the rule `self.a`: it must give true or false"),
        ("int(self.s) > 1", "cannot be checked"),
        ("nothing(self.s)", "cannot be checked"),
        ("nothing", "cannot be checked"),
    ],
)
def test_rules(load, caplog, expression, outcome):
    section = {"a": 2, "f": 1.5, "s": "hunter2", "b": True, "l": [{"k": 1}]}
    messages = [message for _, message in found(load(ruled(expression)).check_config, section)]
    assert [message[: len(outcome or "")] for message in messages] == ([outcome] if outcome else [])
    assert "hunter2" not in f"{messages}{caplog.text}"


def test_rules_apply_at_any_level(load):
    rule = ruled("self > 1")
    schemas = load({"properties": {"a": rule, "b": {"items": rule}, "c": {"additionalProperties": rule}, "d": rule}})
    paths = [path for path, _ in found(schemas.check_config, {"a": 1, "b": [2, 1], "c": {"k": 1}})]
    assert paths == [("a",), ("b", 1), ("c", "k")]


def test_cel_is_not_imported_for_a_schema_without_rules(load, tmp_path):
    load(one("{type: string}"))
    script = (
        "import pathlib, sys; from modules_app.folders import openapi;"
        "openapi.load(pathlib.Path(sys.argv[1]), '').check_config({'x': ''}, '', ''); print('celpy' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / FOLDER], cwd=Path(__file__).parents[3])
    assert printed == b"False\n"

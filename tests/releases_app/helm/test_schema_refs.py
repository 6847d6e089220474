import pytest

from releases_app.helm.schema_refs import may_lead_outside


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (b"", False),
        (b'\xef\xbb\xbf{"$schema": "http://json-schema.org/draft-07/schema#", "$id": "shop.json"}', False),
        (b'{"$schema": "https://json-schema.org/draft/2020-12/schema", "allOf": [{"$ref": "#/$defs/a"}]}', False),
        (b'{"properties": {"$ref": {"type": "string"}}}', False),
        (b'{"allOf": [{"$ref": "other.json"}]}', True),
        (b'{"\\u0024ref": "file:///other.json", "$ref": "#"}', True),
        (b'{"$dynamicRef": "https://example.org/a#b"}', True),
        (b'{"$id": "https://example.org/a#b", "$ref": "#/c"}', True),
        (b'{"$schema": "https://json-schema.org.example.org/schema"}', True),
        (b"{} {}", True),
    ],
)
def test_only_a_schema_that_stands_alone_is_safe(schema, expected):
    assert may_lead_outside(schema) == expected

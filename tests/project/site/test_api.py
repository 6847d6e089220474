from ninja.openapi.schema import OpenAPISchema

from project.site.api import api


def test_no_two_schemas_share_a_name(monkeypatch):
    """ninja keeps only the last, and the document then describes the wrong one."""
    add, clashes = OpenAPISchema.add_schema_definitions, set()

    def adding(document, definitions):
        clashes.update(name for name, each in definitions.items() if document.schemas.get(name, each) != each)
        add(document, definitions)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", adding)
    assert api.get_openapi_schema()["components"]["schemas"]
    assert not clashes

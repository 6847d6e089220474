import pytest

from releases_app.plans.discretion import WITHHELD, outline


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        (
            'Job.batch "a" is invalid: spec.template: Invalid value: {"env":["s3cret"]}: field is immutable',
            "spec.template: Invalid value, field is immutable. ",
        ),
        (
            'Pod "a" is invalid: [spec.containers[0].image: Required value, spec.x: Unsupported value: "s3cret"]',
            "spec.containers[0].image: Required value, spec.x: Unsupported value. ",
        ),
        ('admission webhook "a.example.org" denied the request: no s3cret', 'admission webhook "a.example.org". '),
        ('secrets "a" is forbidden: User "b" cannot patch resource "secrets"', 'cannot patch resource "secrets". '),
        ('would violate PodSecurity "baseline:latest": s3cret', 'violate PodSecurity "baseline:latest". '),
        ('is invalid: spec.volumeMounts[0].name: Not found: "s3cret"', "spec.volumeMounts[0].name: Not found. "),
        (
            'errors:\n  .spec.containers[name="web"].ports[port=1,id="s3cret"].x: field not declared in schema',
            '.spec.containers[name="web"].ports[].x: field not declared in schema. ',
        ),
        (
            "(a/b; apps/v1): .spec.replicas: expected numeric (int or float), got s3cret",
            ".spec.replicas: expected numeric. ",
        ),
        ('"s3cret: Forbidden" is too short', ""),
    ],
)
def test_only_phrases_without_values_are_kept(message, kept):
    assert outline(message) == kept + WITHHELD

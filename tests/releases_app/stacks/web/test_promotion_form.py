import pytest

from project.common.errors import Invalid
from releases_app.stacks.web import promotion_form


@pytest.mark.parametrize(
    ("clusters", "ahead", "expected"),
    [
        ({"a": {"env": "prod"}, "b": {"env": "Staging"}, "c": {"env": "dev"}}, [], "env=dev env=Staging env=prod"),
        ({"a": {"area": "eu", "env": "prod"}, "b": {"area": "us", "env": "pre-prod"}}, [], "env=pre-prod env=prod"),
        ({"a": {"env": "prod", "area": "eu"}, "b": {"env": "prod", "area": "us"}}, ["b"], "area=us area=eu"),
        ({"a": {"env": "prod"}, "b": {"env": "qa"}}, ["a"], "env=qa env=prod"),
        ({"a": {}, "b": {"env": "test"}}, [], "env=test *"),
        ({"a": {}, "b": {"env": "prod"}}, [], "name=a env=prod"),
        ({"prod": {}, "default": {}}, [], "name=default name=prod"),
        ({"a": {}, "b": {}, "c": {}}, ["c"], "name=c *"),
        ({"a": {"env": "prod"}}, [], "name=a"),
    ],
)
def test_the_suggested_stages(clusters, ahead, expected):
    labels = {name: {**own, "name": name} for name, own in clusters.items()}
    assert promotion_form.suggested_stages(labels, ahead) == expected.split()


FORM = {"namespace": "shop", "name": "web", "offer": "team/web 1.10", "onFailure": "rollback"}
FORM |= {"clusters-1": "env=prod, area=eu", "soak-1": " 10M ", "tests-1": "on", "clusters-2": "", "soak-2": "x"}
FORM |= {"clusters-3": "*", "at_once-3": "2", "approval-3": "on"}


def test_a_form_is_read_without_its_empty_rows():
    asked = promotion_form.read(FORM)
    assert (asked.chart, asked.version, asked.on_failure) == ("team/web", "1.10", "rollback")
    assert [(each.clusters, each.soak, each.tests, each.at_once, each.approval) for each in asked.stages] == [
        ({"env": "prod", "area": "eu"}, 600, True, 1, False),
        ({}, 0, False, 2, True),
    ]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"offer": ""}, "Choose a version"),
        ({"clusters-1": "", "clusters-3": " "}, "at least one stage"),
        ({"at_once-3": "many"}, "“At once” of stage 3"),
        ({"at_once-3": "0"}, "“At once” of stage 3"),
        ({"soak-1": "999h"}, "“Soak” of stage 1"),
        ({"name": "Web!"}, "“Name”"),
    ],
)
def test_a_mistake_names_its_field(typed, message):
    with pytest.raises(Invalid, match=message):
        promotion_form.read(FORM | typed)

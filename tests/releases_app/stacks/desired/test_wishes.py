import pytest
from pydantic import ValidationError

from project.common.errors import Invalid, TooLarge
from releases_app.stacks.desired import wishes
from releases_app.stacks.desired.document import StackIn

CLUSTERS = {
    "default": {"name": "default"},
    "stage": {"name": "stage", "env": "staging", "tier": "1"},
    "eu": {"name": "eu", "env": "prod", "region": "eu"},
    "us": {"name": "us", "env": "prod"},
}
STAGES = [{"name": "first", "clusters": {"env": "staging"}}, {"name": "second", "clusters": {"env": "prod"}}]


def release(name, **fields):
    return {"name": name, "namespace": "shop", **fields}


def wished(*releases, stages=None, clusters=CLUSTERS):
    stack = StackIn.model_validate({"releases": releases, "stages": stages})
    return wishes.of_stack("platform", stack.releases, wishes.staged(stack.stages, clusters), clusters, 3600)


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        (None, {"default": ["default"]}),
        (STAGES, {"first": ["stage"], "second": ["eu", "us"]}),
        (
            [{"clusters": {"region": "eu", "env": "prod"}}, {"clusters": {}}],
            {"eu-prod": ["eu"], "all": ["default", "stage", "us"]},
        ),
        ([{"clusters": {"tier": 1}}], {"1": ["stage"]}),
    ],
)
def test_a_cluster_belongs_to_the_first_stage_that_selects_it(stages, expected):
    found = wishes.staged(StackIn.model_validate({"stages": stages}).stages, CLUSTERS)
    assert {stage.name: stage.clusters for stage in found} == expected


def test_later_values_win_and_merge_as_helms_do():
    layers = [{"a": {"b": 1, "c": [1]}, "d": 1}, {"a": {"c": [2]}, "d": None}]
    per_cluster = [
        {"clusters": {"env": "prod"}, "values": [{"e": 1}]},
        {"clusters": {"name": "eu"}, "values": [{"e": 2}]},
    ]
    found = wished(release("web", values=layers, perCluster=per_cluster), stages=STAGES)
    shared = {"a": {"b": 1, "c": [2]}, "d": None}
    assert [each.values for each in found] == [shared, {**shared, "e": 2}, {**shared, "e": 1}]


def test_each_comes_after_what_it_needs_and_removals_last_the_other_way_round():
    gone = [release("old-web", installed=False, needs=["old-db"]), release("old-db", installed=False)]
    found = wishes.removals_in_turn(wished(*gone, release("web", needs=["shop/db"]), release("db")))
    assert [(each.name, [key.rpartition("/")[2] for key in each.after]) for each in found] == [
        ("db", []),
        ("web", ["db"]),
        ("old-web", ["db", "web"]),
        ("old-db", ["old-web"]),
    ]


def test_a_release_may_differ_by_stage_and_be_limited_to_clusters():
    found = wished(
        release("web", stages=["first"]), release("web", stages=["second"], clusters={"region": "eu"}), stages=STAGES
    )
    assert [(each.cluster, each.field) for each in found] == [("stage", "releases.0"), ("eu", "releases.1")]


@pytest.mark.parametrize(
    ("releases", "stages", "field", "said"),
    [
        ([], [{"clusters": {"env": "prd"}}], "stages.0.clusters", "None has the label env=prd"),
        ([], [{"clusters": {}}, STAGES[0]], "stages.1.clusters", "in earlier stages"),
        ([], [STAGES[0], {**STAGES[1], "name": "first"}], "stages.1.name", "two stages named first"),
        ([release("web"), release("web")], None, "releases.1", "listed twice"),
        ([release("web", needs=["db"])], None, "releases.0.needs.0", "needs shop/db, which this stack does not have"),
        (
            [release("web", needs=["db"]), release("db", installed=False)],
            None,
            "releases.0.needs.0",
            "installed: false",
        ),
        ([release("web", needs=["web"])], None, "releases.0.needs", "shop/web needs shop/web"),
        (
            [release("a", needs=["b"]), release("b", needs=["c"]), release("c", needs=["a"])],
            None,
            "releases.0.needs",
            "shop/a needs shop/b needs shop/c",
        ),
        ([release("web", stages=["third"])], STAGES, "releases.0.stages.0", "no stage named third"),
        (
            [release("web", perCluster=[{"clusters": {"region": "eu"}, "values": []}])],
            None,
            "releases.0.perCluster.0.clusters",
            "region=eu",
        ),
        ([release("web", timeout="soon")], None, "releases.0", "`timeout` must be"),
        ([release("web", values=[{"a": "ENC[AES256_GCM,data:x]"}])], None, "releases.0.values", "SOPS"),
    ],
)
def test_a_mistake_is_refused_with_its_place(releases, stages, field, said):
    with pytest.raises(Invalid, match=said) as raised:
        wished(*releases, stages=stages)
    assert raised.value.field == field


@pytest.mark.parametrize(
    ("document", "place", "said"),
    [
        ({"onfailure": "stop"}, ("onfailure",), "Did you mean `onFailure`"),
        ({"stages": [{"clusters": {}, "at_once": 2}]}, ("stages", 0, "at_once"), "Did you mean `atOnce`"),
        ({"stages": [{"clusters": {}, "soak": "long"}]}, ("stages", 0, "soak"), "a time such as"),
        ({"releases": ["web"]}, ("releases", 0), "must be a mapping"),
        ({"releases": [release("Web")]}, ("releases", 0, "name"), "lower-case"),
        ({"releases": [release("web", version=1.1)]}, ("releases", 0, "version"), "in quotes"),
        (
            {"releases": [release("web", valuesFrom=[{"secret": "../x", "key": "k", "path": "a"}])]},
            ("releases", 0, "valuesFrom", 0),
            "name of a Secret",
        ),
        (
            {"releases": [release("web", valuesFrom=[{"secret": "x", "key": "k", "path": "a[0]"}])]},
            ("releases", 0, "valuesFrom", 0),
            "no place in a list",
        ),
        ({"releases": [release("web")] * 501}, ("releases",), "at most 500"),
    ],
)
def test_a_document_of_the_wrong_shape_is_refused_with_its_place(document, place, said):
    with pytest.raises(ValidationError) as raised:
        StackIn.model_validate(document)
    (error,) = raised.value.errors()
    assert (error["loc"], said in error["msg"]) == (place, True)


def test_words_in_another_case_and_empty_keys_read_as_usual():
    stack = StackIn.model_validate(
        {"onFailure": "Rollback", "stages": [{"clusters": {}, "soak": "10M", "tests": None}]}
    )
    assert (stack.on_failure, stack.stages[0].soak, stack.stages[0].tests) == ("rollback", 600, False)


def test_too_many_releases_in_all_clusters_are_refused():
    clusters = {f"c{number}": {} for number in range(101)}
    with pytest.raises(TooLarge, match="5,000"):
        wished(*(release(f"r{number}") for number in range(50)), stages=[{"clusters": {}}], clusters=clusters)

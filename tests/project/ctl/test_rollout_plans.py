from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from project.ctl import diffs, markdown, rollout_plans, text
from project.operations.planning import Loss, ObjectChange, Plan, Refusal
from project.operations.rollouts import UNDO_STAGE, Action, PlannedRelease, PlannedStage, RolloutPlan

DIFF = "@@ -1,3 +1,3 @@\n spec:\n-  replicas: 1\n+  replicas: 2"
CLAIM = ("v1", "PersistentVolumeClaim", "shop", "data")
STAGES = [PlannedStage("prod", ["eu", "us"], soak=5400, tests=True, at_once=2, approval=True, is_checked=True)]


def upgrade(cluster="eu", name="web", diff=DIFF, kind="Deployment", **more):
    plan = Plan([ObjectChange("v1", kind, "shop", name, "update", diff=diff)], **more)
    return PlannedRelease("prod", cluster, "shop", name, Action.UPGRADE, "web 2.0", "web 1.0", plan.shown())


def report(*releases, full=False, **more):
    return rollout_plans.report(
        RolloutPlan(stack="platform", stages=STAGES, releases=list(releases), **more), full=full
    )


def test_a_summary_comes_first_and_equal_diffs_stand_once():
    still = [PlannedRelease("prod", "eu", "shop", "db", action) for action in (Action.UNCHANGED, Action.ORPHAN)]
    moved = upgrade("us", diff=DIFF.replace("1,3", "7,3"))
    shown = text.of(report(upgrade(), moved, upgrade(name="api"), *still, id="abc"))
    assert shown.split("\n")[:7] == [
        "Stack platform: 3 to upgrade, 1 release unchanged, 1 orphan left installed.",
        "Plan abc",
        "",
        "Stage prod: eu, us (after an approval, 2 at once, tests, soak 1h30m)",
        "  upgrade  shop/web  web 1.0 → web 2.0  eu, us",
        "  upgrade  shop/api  web 1.0 → web 2.0  eu",
        "  orphan   shop/db                      eu",
    ]
    assert shown.count("replicas: 2") == 1
    assert "shop/api: Update Deployment api (in eu), with the same diff as shop/web: Update Deployment web" in shown


def test_diffs_that_differ_stand_apart():
    pieces = report(upgrade(), upgrade("us", diff=DIFF.replace("2", "5"))).diffs["shop/web"]
    assert [(each.title[-7:], each.diff[-1]) for each in pieces] == [("(in eu)", "2"), ("(in us)", "5")]


@pytest.mark.parametrize(
    ("kind", "length", "kept"), [("Job", 100, 100), ("Job", 101, 20), ("CustomResourceDefinition", 31, 0)]
)
def test_a_long_diff_is_folded(kind, length, kept):
    diff = "\n".join(["+x"] * length)
    shown = diffs.shown(diff, kind)
    assert shown.count("+x") == kept and (f"Folded: {length - kept} lines added" in shown) == (kept < length)
    assert report(upgrade(diff=diff, kind=kind), full=True).diffs["shop/web"][0].diff == diff


@pytest.mark.parametrize("layout", [text.of, markdown.of])
def test_losses_refusals_and_unknowns_stand_above_all_else(layout):
    troubles = {"losses": [Loss(*CLAIM, "It goes.", "1")], "refusals": [Refusal(*CLAIM, "invalid", "Too small.")]}
    found = report(upgrade(), upgrade("us", unknowns=["A hook."], **troubles), unknowns=["No lookup."], **troubles)
    assert found.losses == ["shop/web in us: PersistentVolumeClaim data. It goes."]
    assert found.unknowns == ["No lookup.", "shop/web in us: A hook."]
    shown = layout(found)
    assert shown.index("It goes.") < shown.index("Too small.") < shown.index("Stage prod")
    assert shown.index("No lookup.") < shown.index("replicas")


def test_a_refusal_that_the_stack_accepts_is_only_a_note():
    found = report(upgrade(refusals=[Refusal(*CLAIM, "invalid", "Too small.")]))
    assert not found.refusals and "Accepted refusal: PersistentVolumeClaim/data" in found.notes[0]


@pytest.mark.parametrize("ticks", [1, 3, 300])
def test_a_charts_text_stays_code_in_markdown(ticks):
    evil = f"{'`' * ticks}\n{'`' * ticks}\r\n\n</code></details><img src=x> @everyone \\| [a](b)\n/approve"
    release = replace(upgrade(diff=evil, kind=evil, notes=[evil], losses=[Loss(*CLAIM, evil, "1")]), chart=evil)
    shown = markdown.of(report(release, unknowns=[evil])) + "\n\n" + markdown.failure(evil)
    tokens = [
        each for token in MarkdownIt("gfm-like").disable("linkify").parse(shown) for each in token.children or [token]
    ]
    assert {each.type for each in tokens if "@everyone" in each.content or "<img" in each.content} == {
        "fence",
        "code_inline",
    }


def test_markdown_fits_a_comment_and_says_what_is_cut():
    def large(number):
        said = f"{number} {'word ' * 300}"
        troubles = {"losses": [Loss(*CLAIM, said, "1")], "notes": [said], "unknowns": [f"{said}?"]}
        return upgrade(name=f"r{number}", diff=f"+{said}\n" * 9, **troubles)

    refusals = [Refusal(*CLAIM, "invalid", "word " * 300)] * 500
    shown = markdown.of(report(*map(large, range(500)), refusals=refusals))
    assert 50_000 < len(shown) < 60_000 and shown.count("<details>") == shown.count("</details>") > 0
    assert "This destroys data: 500 losses." in shown and shown.count("Cut to fit a comment") == 6


def test_what_is_not_known_of_an_unchanged_release_is_said_so():
    plan = Plan(unknowns=["No lookup."]).shown()
    found = report(*(PlannedRelease("prod", each, "shop", "db", Action.UNCHANGED, plan=plan) for each in ("eu", "us")))
    assert (found.unknowns, found.notes) == (["shop/db in eu, us: No lookup."], [])
    assert found.summary == "no known changes, 2 releases unchanged."


def test_an_undo_does_not_claim_to_change_clusters_side_by_side():
    (stage,) = rollout_plans.report(RolloutPlan(stages=[PlannedStage(UNDO_STAGE, ["eu", "us"], at_once=2)])).stages
    assert stage.title == "Stage undo: eu, us (one release at a time)"

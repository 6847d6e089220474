import pytest

from releases_app.guards.premises import TITLES, evaluate, for_removal
from releases_app.guards.semver_ranges import SEMVER
from tests.releases_app.guards.apps import app, by_name

WEB = app("web")


def failures(target, *others, installed=WEB):
    premises = evaluate(installed, target, by_name(*others), SEMVER)
    return {premise.name: premise.detail.splitlines() for premise in premises if premise.state == "failed"}


def test_a_sound_upgrade_meets_every_premise():
    others = by_name(app("db", "2.1.0"), app("shop", "1.0.0", "web <3"))
    premises = evaluate(WEB, app("web", "2.0.0", "db ^2", "cache? >=1"), others, SEMVER)
    assert [(premise.name, premise.state) for premise in premises] == [(name, "met") for name in TITLES]


def test_no_failure_hides_another():
    target = app("web", "0.9.0", "db >=2", application="blog", source="testing")
    others = app("db", healthy=False), app("shop", "1.0.0", "web >=1")
    assert list(failures(target, *others, installed=app("web", healthy=False))) == list(TITLES)


def test_an_install_has_only_the_premises_about_others():
    names = [premise.name for premise in evaluate(None, WEB, {}, SEMVER)]
    assert names == ["dependencies", "dependencies-healthy", "dependants"]


def test_an_unknown_source_is_not_a_switch():
    assert not failures(app("web", source=""))
    assert not failures(WEB, installed=app("web", source=""))


def test_the_needs_of_the_target_count_and_not_those_of_the_installed_version():
    found = failures(app("web", "2.0.0", "new"), installed=app("web", "1.0.0", "old"))
    assert found == {"dependencies": ["web needs new, which is not installed."]}


def test_every_offender_is_named_whether_mandatory_or_optional():
    target = app("web", "2.0.0", "db >=2", "mail", "cache? ^3", "absent? >=1")
    assert failures(target, app("db"), app("cache", healthy=False, health_reason="0 of 1 ready")) == {
        "dependencies": [
            "web needs db >=2, but db is at 1.0.0.",
            "web needs mail, which is not installed.",
            "web can use cache ^3, but cache is at 1.0.0.",
        ],
        "dependencies-healthy": ["cache is not healthy: 0 of 1 ready."],
    }


def test_unknown_health_fails_and_says_so():
    assert failures(app("web", "2.0.0", "db"), app("db", healthy=None), installed=app("web", healthy=None)) == {
        "healthy": ["The health of web is unknown."],
        "dependencies-healthy": ["The health of db is unknown."],
    }


def test_a_long_chain_is_followed_to_its_end():
    chain = [app(f"n{number}", "1.0.0", f"n{number + 1}") for number in range(5000)]
    assert failures(app("web", "2.0.0", "n0"), *chain, app("n5000", "1.0.0", "gone", healthy=False)) == {
        "dependencies": ["n5000 needs gone, which is not installed."],
        "dependencies-healthy": ["n5000 is not healthy."],
    }


def test_in_a_cycle_the_app_counts_at_its_target_version():
    installed = app("web", "1.0.0", "gone", healthy=False)
    others = installed, app("a", "1.0.0", "b"), app("b", "1.0.0", "a", "web >=2")
    assert list(failures(app("web", "2.0.0", "a", "web"), *others, installed=installed)) == ["healthy"]


def test_dependants_must_stay_in_range_even_optional_ones():
    others = app("shop", "1.0.0", "web <2"), app("blog", "1.0.0", "web? ~1.0"), app("wiki", "1.0.0", "web")
    assert failures(app("web", "2.0.0"), *others)["dependants"] == [
        "blog can use web ~1.0, but web would be at 2.0.0.",
        "shop needs web <2, but web would be at 2.0.0.",
    ]


@pytest.mark.parametrize(
    ("target", "other", "premise", "cause"),
    [
        (app("web", "next"), app("db"), "no-downgrade", '"next" is not a version'),
        (app("web", "2.0.0", "db newest"), app("db"), "dependencies", '"newest" is not a version constraint'),
        (app("web", "2.0.0", "db >=1"), app("db", "main"), "dependencies", '"main" is not a version'),
        (app("web", "2.0.0"), app("shop", "1.0.0", "web >>1"), "dependants", '">>1" is not a version constraint'),
    ],
)
def test_what_cannot_be_parsed_fails_its_premise_with_the_cause(target, other, premise, cause):
    found = failures(target, other)
    assert list(found) == [premise]
    assert cause in found[premise][0]


def test_only_a_mandatory_need_of_another_blocks_a_removal():
    apps = by_name(app("db", "1.0.0", "db"), app("blog", "1.0.0", "db?"))
    assert [premise.state for premise in for_removal("db", apps)] == ["met"]
    (premise,) = for_removal("db", apps | by_name(app("web", "1.0.0", "db"), app("shop", "1.0.0", "db >=1")))
    assert (premise.state, premise.detail) == ("failed", "shop needs db.\nweb needs db.")

import random

from project.common.errors import Unavailable
from releases_app.guards.premises import evaluate
from releases_app.guards.semver_ranges import SEMVER
from releases_app.guards.upgrade_order import MAX_STEPS, upgrades_for
from tests.releases_app.guards.apps import app, by_name


def steps(target, installed, offers):
    return upgrades_for(target, by_name(*installed), lambda name: [o for o in offers if o.name == name], SEMVER)


def test_the_lowest_sufficient_version_is_chosen():
    offers = [app("db", version) for version in ("3.0.0", "2.10.0", "broken", "2.9.0", "1.5.0")]
    assert steps(app("web", "2.0.0", "db >=2"), [app("web"), app("db")], offers) == [("db", "2.9.0")]


def test_what_a_step_needs_comes_before_it_and_may_be_an_install():
    offers = [app("db", "2.0.0", "disk >=2", "log"), app("disk", "2.0.0"), app("log")]
    found = steps(app("web", "2.0.0", "db >=2"), [app("web"), app("db"), app("disk")], offers)
    assert found == [("disk", "2.0.0"), ("log", "1.0.0"), ("db", "2.0.0")]


def test_a_dependant_moves_to_a_version_that_admits_both_the_old_and_the_new():
    offers = [app("shop", "1.1.0", "web <2"), app("shop", "1.2.0", "web ^2"), app("shop", "1.3.0", "web <3")]
    assert steps(app("web", "2.0.0"), [app("web"), app("shop", "1.0.0", "web <2")], offers) == [("shop", "1.3.0")]


def test_two_that_hold_each_other_leapfrog():
    offers = [app("web", "2.0.0"), app("shop", "2.0.0", "web 2 - 3")]
    found = steps(app("web", "3.0.0"), [app("web"), app("shop", "1.0.0", "web <3")], offers)
    assert found == [("web", "2.0.0"), ("shop", "2.0.0")]


def test_a_deadlock_a_downgrade_or_another_source_is_no_way():
    target, installed = app("web", "2.0.0", "db ^2"), [app("web"), app("db")]
    assert steps(target, installed, [app("db", "2.0.0", "web ^2"), target]) == []
    assert steps(target, installed, [app("db", "2.0.0", source="testing")]) == []
    assert steps(target, [app("web"), app("db", "3.0.0")], [app("db", "2.0.0")]) == []


def test_an_unreachable_source_only_takes_the_advice_away():
    def unreachable(name):
        raise Unavailable("The registry is down.")

    assert upgrades_for(app("web", "2.0.0", "db"), {}, unreachable, SEMVER) == []


def test_an_endless_search_is_given_up():
    asked = []

    def ever_more(name):
        asked.append(name)
        return (app(name, f"{major}.0.0", f"{name}x") for major in range(20))

    assert upgrades_for(app("web", "2.0.0", "x"), {}, ever_more, SEMVER) == []
    assert len(asked) == MAX_STEPS


def test_in_random_worlds_every_step_and_then_the_target_meet_their_premises():
    dice, names, longest = random.Random(5), "abcde", 0

    def offer(name, major):
        low, high = (lambda: major - dice.randint(0, 2)), (lambda: major + dice.randint(0, 2))
        others = dice.sample(names.replace(name, ""), dice.randint(0, 2))
        return app(name, f"{major}.0.0", *(f"{o}{dice.choice(['', '?'])} {max(low(), 0)} - {high()}" for o in others))

    for _ in range(300):
        offers = {(name, f"{major}.0.0"): offer(name, major) for name in names for major in range(1, 5)}
        apps = by_name(*(offers[name, "1.0.0"] for name in names[:4]))
        found = steps(offers["a", "3.0.0"], apps.values(), offers.values())
        longest = max(longest, len(found))
        for name, version in [*found, ("a", "3.0.0")] if found else ():
            assert {premise.state for premise in evaluate(apps.get(name), offers[name, version], apps, SEMVER)} == {
                "met"
            }
            apps[name] = offers[name, version]
    assert longest >= 4

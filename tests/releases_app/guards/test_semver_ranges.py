import json
import random
import subprocess

import pytest
import yaml

from project.common.errors import Invalid
from releases_app.guards.semver_ranges import SEMVER, require_constraint
from tests.support.cluster import helm_binary

OPERATORS = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^"]
PRERELEASES = ["", "", "", "", "-0", "-rc.1", "-rc.10"]
MALFORMED = ["latest", ">=", "1.2.3.4", ">=1 ||", "|| 1", "==1.0", ">=1,", ">=1,,<2", "1.2 -", "> = 1", "1.0 & 2.0"]


@pytest.fixture
def helm_says(tmp_path):
    def render(cases):
        (tmp_path / "templates").mkdir(exist_ok=True)
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: ranges, version: 1.0.0}")
        (tmp_path / "values.yaml").write_text(json.dumps({"cases": cases}))
        answers = "answers: [{{ range .Values.cases }}{{ semverCompare (first .) (last .) }},{{ end }}]"
        (tmp_path / "templates/answers.yaml").write_text(answers)
        done = subprocess.run([helm_binary(4), "template", tmp_path], capture_output=True, text=True, check=False)
        return done.stderr if done.returncode else yaml.safe_load(done.stdout)["answers"]

    return render


def _pattern(dice):
    parts = [dice.choice("001122xX*" if place else "000111222*") for place in range(dice.choice([1, 2, 3, 3]))]
    return dice.choice(["", "", "v"]) + ".".join(parts) + dice.choice(PRERELEASES) + dice.choice(["", "", "", "+b1"])


def _alternative(dice, place):
    if place == 0 and dice.random() < 0.1:  # Helm can garble a constraint with two hyphen ranges
        return f"{_pattern(dice)} - {_pattern(dice)}"
    comparisons = [
        dice.choice(OPERATORS) + dice.choice(["", " "]) + _pattern(dice) for _ in range(dice.choice([1, 1, 2]))
    ]
    return dice.choice([" ", ",", ", ", " , "]).join(comparisons)


def test_constraints_admit_what_helm_admits(helm_says):
    dice = random.Random(5)
    cases = [
        (
            dice.choice(["||", " || "]).join(_alternative(dice, place) for place in range(dice.choice([1, 1, 1, 2]))),
            ".".join(dice.choices("0012", k=3)) + dice.choice(PRERELEASES),
        )
        for _ in range(10_000)
    ]
    answers = helm_says(cases)
    assert isinstance(answers, list), answers
    assert 0.2 < sum(answers) / len(cases) < 0.8
    assert [
        (*case, answer) for case, answer in zip(cases, answers, strict=True) if SEMVER.admits(*case) != answer
    ] == []


@pytest.mark.parametrize("constraint", MALFORMED)
def test_what_helm_refuses_is_refused(helm_says, constraint):
    assert "constraint" in helm_says([(constraint, "1.0.0")])
    with pytest.raises(Invalid, match="is not a version constraint"):
        require_constraint(constraint)


def test_an_empty_constraint_admits_even_a_prerelease():
    require_constraint(" ")
    assert SEMVER.admits("", "1.0.0-rc.1")


def test_stray_spaces_are_ignored():
    assert SEMVER.admits(" >=1.2\r\n", " 1.3.0 ")


def test_a_long_constraint_is_refused():
    with pytest.raises(Invalid, match="at most 512"):
        require_constraint("1" * 5000)


def test_versions_are_compared_by_number_and_without_build():
    assert SEMVER.compare("1.10", "v1.9.9") > 0 > SEMVER.compare("1.0.0-rc.1", "1.0.0")
    assert SEMVER.compare("1.0.0+a", "1.0.0+b") == 0
    with pytest.raises(Invalid, match='"latest" is not a version'):
        SEMVER.compare("latest", "1.0.0")


@pytest.mark.parametrize("text", ["1" * 300, "1.0.0-" + "a" * 300, "\ud800"], ids=["number", "words", "surrogate"])
def test_what_no_version_can_hold_is_refused_in_printable_words(text):
    with pytest.raises(Invalid, match="is not a version constraint") as refusal:
        require_constraint(text)
    assert str(refusal.value).isprintable()

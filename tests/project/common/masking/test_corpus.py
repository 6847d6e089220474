import json
import re
from dataclasses import astuple

import pytest

from project.common.masking import Masker
from tests.project.common.masking.corpus import LOOK_ALIKES, SECRETS, Case


def _marked(case):
    """As JSON spells it."""
    return re.search("«(.*?)»", json.dumps(astuple(case), ensure_ascii=False))[1]


def _plain(case):
    return Case(*json.loads(re.sub("[«»]", "", json.dumps(astuple(case), ensure_ascii=False))))


def _shown(case):
    masker = Masker(b"key").learn_values(case.values).learn_objects(case.objects)
    values, objects = masker.values(case.values), [masker.object(each) for each in case.objects]
    assert masker.restore(values) == case.values
    return Case(values, objects, masker.text(case.log), masker.output(case.output))


def _outside_secrets(case, like):
    """Where the mark is, less what a Secret or a password holds: those are hidden whatever they say."""
    objects = [each for each in case.objects if each["kind"] != "Secret"]
    values = case.values if "«" in str(like.values) else None
    if isinstance(values, dict) and len(values) > 1:
        values = {key: value for key, value in values.items() if key != "password"}
    return [values, objects, case.log, case.output]


def test_there_are_a_hundred_of_each():
    assert min(len(SECRETS), len(LOOK_ALIKES)) >= 100


@pytest.mark.parametrize("case", SECRETS, ids=lambda case: _marked(case)[:30])
def test_a_planted_secret_is_hidden(case):
    shown = json.dumps(astuple(_shown(_plain(case))), ensure_ascii=False)

    assert _marked(case) not in re.sub(r"<secret:\w+>", "", shown)


@pytest.mark.parametrize("case", LOOK_ALIKES, ids=lambda case: _marked(case)[:30])
def test_a_look_alike_stays_readable(case):
    plain = _plain(case)

    assert _outside_secrets(_shown(plain), case) == _outside_secrets(plain, case)

"""Feeds a parser spoilt inputs. It may accept one or refuse it with a message, and do nothing else."""

import re
import reprlib
import signal
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from project.common.errors import Problem

HANG_SECONDS = 10  # of CPU time, so a busy machine does not count
_PYTHONS_OWN = re.compile(r"invalid literal|Exceeds the limit|codec can.t|object has no|out of range")


class Hang(BaseException):
    pass


@dataclass
class Tally:
    accepted: int = 0
    refused: int = 0
    findings: dict = field(default_factory=dict)  # the first input for each place that failed


def fuzz(parser, seed, inputs):
    tally, before = Tally(), signal.signal(signal.SIGVTALRM, _give_up)
    try:
        for number in range(inputs):
            given = parser.spoil(Random(f"{seed}/{number}"))
            try:
                _try(parser, given, tally)
            except (Exception, Hang) as error:
                *_, last = (each for each in traceback.extract_tb(error.__traceback__) if each.name != "_give_up")
                place = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
                tally.findings.setdefault(place, (number, f"{str(error)[:200]!a} for {_SHORT.repr(given)}"))
    finally:
        signal.signal(signal.SIGVTALRM, before)
    return tally


def _try(parser, given, tally):
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    try:
        parser.read(given)
        tally.accepted += 1
    except Problem as refusal:
        message = str(refusal).encode().decode()  # it has to be printable
        assert len(message.split()) >= 3 and not _PYTHONS_OWN.search(message), f"Unclear: {message}"
        tally.refused += 1
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _give_up(*_):
    raise Hang(f"still at it after {HANG_SECONDS} s")


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 400

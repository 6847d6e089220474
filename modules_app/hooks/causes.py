"""What two errors have in common once the parts that differ from run to run are taken out."""

import re

from project.common.trees import digest

_PASSING = re.compile(
    r"""
    (?P<kept>\b(?:code|signal|status|errno|error|line|HTTP(?:/[\d.]{1,3})?)[ :=]{1,3}\d{1,5}\b(?![-:./]\d))
    | \b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),?\ +)?(?:\d\d?\ )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\ +\d+
    | \b\d{4}-\d\d-\d\d[T\ ][\d:.,]+(?:Z|[+-]\d\d:?\d\d)?
    | <secret:[0-9a-f]{10}>
    | /tmp/[^\s:'"]+ | \btmp[._]?\w{6,12}\b
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b
    | (?:-[b-df-hj-np-tv-z2-9]{8,10})?-(?!https\b)[b-df-hj-np-tv-z2-9]{5}\b(?!-)  # what Kubernetes adds to a pod's name
    | \b(?:0x)?(?=[a-f]{0,64}\d)[0-9a-f]{6,}\b
    | \b(?=[a-z]{0,64}\d[a-z]{0,64}\d)[0-9a-z]{12,}\b  # a request id
    | (?:\d+(?:\.\d+)?(?:h|ms|m|s|\u00b5s|us|ns))+\b
    | \d+
    """,
    re.VERBOSE | re.IGNORECASE,
)


def fingerprint(error: str) -> str:
    """Ignores times, ids, addresses and counts, but not an exit code, a status or a line number.

    Repeated lines count once, since a hook that retries prints more of them on one day than on another.
    """
    general = _PASSING.sub(lambda found: found["kept"] or "#", error)
    return digest(list(dict.fromkeys(" ".join(line.split()) for line in general.splitlines())))

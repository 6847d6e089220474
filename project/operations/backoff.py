import random

FIRST_SECONDS = 2.0
LONGEST_SECONDS = 32.0


def delay(failures: int) -> float:
    """Doubles with each failure. The jitter keeps operations that failed together from retrying together."""
    return float(min(FIRST_SECONDS * 2 ** min(failures - 1, 10), LONGEST_SECONDS) * random.uniform(0.85, 1.0))

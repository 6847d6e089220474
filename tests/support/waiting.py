import time


def eventually(condition, timeout=60):
    """Polls until `condition` returns something truthy, and returns that. A failed assertion counts as not yet."""
    deadline, pause = time.monotonic() + timeout, 0.04
    while True:
        try:
            result = condition()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        else:
            if result:
                return result
            assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(pause := min(pause * 1.2, 0.3))  # each look costs the server time that it needs for the work

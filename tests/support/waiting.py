import time


def eventually(condition, timeout=60):
    """Polls until `condition` returns something truthy, and returns that. A failed assertion counts as not yet."""
    deadline = time.monotonic() + timeout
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
        time.sleep(0.05)

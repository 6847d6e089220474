import time

from channels.layers import InMemoryChannelLayer

SWEEP_SECONDS = 1.0


class Layer(InMemoryChannelLayer):  # type: ignore[misc]
    """The stock layer sweeps all channels whenever one receives, so a message to n sockets takes n² steps."""

    _sweeps_at = 0.0

    def _clean_expired(self) -> None:
        if time.monotonic() >= self._sweeps_at:
            self._sweeps_at = time.monotonic() + SWEEP_SECONDS
            super()._clean_expired()

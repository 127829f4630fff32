"""Clocks that the emulated chips advance, so that a transfer's duration is independent of the CPU load."""

from edge.drivers.board import Clock

_MAX_LAG_S = 0.25


class SteppedClock(Clock):
    """A virtual clock: `sleep` advances it and returns immediately."""

    def start(self, epoch: float | None = None) -> None:
        super().start(epoch)
        self._now_s = 0.0

    def get_time_s(self) -> float:
        return self._now_s

    def sleep(self, seconds: float) -> None:
        self._now_s += max(seconds, 0)


class PacedClock(SteppedClock):
    """A virtual clock that is throttled to real time. A lag of over _MAX_LAG_S appears as one late wake-up."""

    def sleep(self, seconds: float) -> None:
        super().sleep(seconds)
        lead_s = self._now_s - Clock.get_time_s(self)
        Clock.sleep(self, lead_s)
        if -lead_s > _MAX_LAG_S * self.speed:
            self._now_s -= lead_s

"""The timer that separates a persistent fault from a transient one."""


class FaultDebouncer:
    """Up/down integrator with a limit of `limit_s` seconds, so that an intermittent fault is detected too."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._active_s = 0.0

    def update_state(self, is_active: bool, elapsed_s: float) -> bool:
        """Add `elapsed_s` if the fault `is_active`, else subtract it. Returns whether the total is at the limit."""
        self._active_s = min(max(self._active_s + (elapsed_s if is_active else -elapsed_s), 0), self._limit_s)
        return self._active_s == self._limit_s

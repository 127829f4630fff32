"""The interface through which the runtime publishes."""

from typing import Protocol

from edge.status import HealthFault, Prediction, RuntimeEvent, Status


class OutputSink(Protocol):
    """Sink for status, flux and events. Methods must not block; `publish_event` may be called from any thread."""

    def publish_status(self, status: Status) -> None:
        """Publish the periodic or requested `status`."""

    def publish_flux(self, time_s: float, prediction: Prediction) -> None:
        """Publish the `prediction` for the hit at `time_s` on the run clock."""

    def publish_event(self, event: RuntimeEvent) -> None:
        """Publish an alarm or another `event`."""

    def get_drop_counts(self) -> dict[str, int]:
        """Return the number of dropped lines, by counter name."""

    def get_faults(self) -> list[HealthFault]:
        """Return the sink's active faults."""

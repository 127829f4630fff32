import msgspec
import pytest

from edge.deployment.service import get_health_error
from edge.status import State, Status
from edge.system.state_directory import Heartbeat

NO_HITS_STATUS = Status(time_s=0, simulated=False, state=State.NO_HITS)


def make_heartbeat(time_s, pid=1, **fields):
    return Heartbeat(pid, msgspec.structs.replace(NO_HITS_STATUS, time_s=time_s, **fields), 0.0)


@pytest.mark.parametrize(
    ("get_heartbeat_at", "expected_error"),
    [
        (lambda time_s: make_heartbeat(time_s) if time_s > 2 else None, None),
        (lambda time_s: None, "did not report"),
        (lambda time_s: make_heartbeat(1), "did not report"),
        (lambda time_s: make_heartbeat(time_s) if time_s < 2 else None, "stopped"),
        (lambda time_s: make_heartbeat(time_s, pid=int(time_s // 2)), "stopped"),
        (lambda time_s: make_heartbeat(time_s, state=State.SENSOR_FAULT, faults=("spi_clock",)), "spi_clock"),
    ],
)
def test_health_check_requires_continuous_reports_from_one_process(get_heartbeat_at, expected_error):
    sleep_durations_s = []
    error_message = get_health_error(
        lambda: get_heartbeat_at(sum(sleep_durations_s)), lambda: sum(sleep_durations_s), sleep_durations_s.append
    )
    assert error_message is None if expected_error is None else expected_error in error_message

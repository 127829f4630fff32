from edge.app.formatting import format_event, format_status, format_stop_summary
from edge.emulation.scenario import Fault, FaultType
from edge.status import Event
from tests.support.console_messages import STATUS_WITH_ALL_FIELDS
from tests.support.emulation import make_scenario
from tests.support.runtime_harness import RuntimeHarness


def test_unknown_status_values_are_dashes(tmp_path):
    with RuntimeHarness(tmp_path, make_scenario(Fault(kind=FaultType.CHIP_ZEROS, start_s=1))) as harness:
        line = " ".join(format_status(harness.run_until(3)).split())
    assert "flux - W/cm2 no_model ref - uncalibrated wall - C" in line
    assert "ALARM probes_lost FAULT probe_1_all_zeros" in line
    assert line.endswith("SIMULATED")


def test_the_status_shows_the_coupling_and_a_chf_warning():
    line = format_status(STATUS_WITH_ALL_FIELDS)
    assert "coupling -1.2 dB  chf_risk 0.75 unvalidated" in line
    assert "CHF WARNING" in line


def test_control_characters_in_an_event_are_escaped():
    assert format_event(Event(time_s=3, kind="mark", text="a\x1b[2J\nb")).endswith(r"mark: a\x1b[2J\nb")


def test_the_stop_summary_has_correct_plurals_and_no_counter_names():
    assert format_stop_summary({"cut_hits": 98, "hits": 1}, p99_latency_ms=1.5) == (
        "Stopped: 1 hit, 98 hits cut at a block boundary. 99 % of blocks were handled within 1.5 ms of arriving."
    )

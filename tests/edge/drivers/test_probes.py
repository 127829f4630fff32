import math

import numpy as np
import pytest

from edge.drivers.bridge import RETRY_TIMEOUT_S
from edge.drivers.probes import ProbeReader
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from tests.support.emulation import make_rig, make_scenario, make_stepped_board


@pytest.fixture(params=["K", "T", "J"])
def thermocouple_type(request):
    return request.param


@pytest.fixture(
    ids=["bridges", "spi_and_bridge"],
    params=[
        [{"address": 0x28 + index // 3, "select": index % 3} for index in range(4)],
        [{"spi_device": f"/dev/spidev1.{index}"} for index in range(3)] + [{"address": 0x2F, "select": 3}],
    ],
)
def rig(request, thermocouple_type):
    return make_rig(
        probes=[{"position_mm": 2.54 * index} | probe_wiring for index, probe_wiring in enumerate(request.param)],
        thermocouples={"type": thermocouple_type},
    )


def test_probes_read_block_temperatures_for_any_wiring(rig):
    reading = ProbeReader(make_stepped_board(rig=rig), rig).read()
    assert reading.celsius == pytest.approx(make_scenario().make_load().get_probe_temperatures_at(0, rig), abs=0.4)


def test_all_zero_frame_is_reported_for_any_wiring(rig):
    board = make_stepped_board(Fault(kind=FaultType.CHIP_ZEROS, end_s=1, probe=1), rig=rig)
    assert ProbeReader(board, rig).read().faults[0].name == "all_zeros"


def test_unresponsive_bridge_is_retried_until_timeout():
    board = make_stepped_board(
        Fault(kind=FaultType.BRIDGE_SILENT, end_s=0.01),
        Fault(kind=FaultType.BRIDGE_SLOW, end_s=1),
        Fault(kind=FaultType.BRIDGE_SILENT, start_s=1, end_s=2),
    )
    probes = ProbeReader(board, DEFAULT_RIG)
    assert not probes.read().faults
    board.clock.sleep(1)
    reading = probes.read()
    assert all("0x28" in str(fault) for fault in reading.faults.values())
    assert np.isnan(reading.celsius).all()
    assert board.clock.get_time_s() - reading.time_s == pytest.approx(4 * RETRY_TIMEOUT_S, abs=0.01)
    board.clock.sleep(1)
    assert not probes.read().faults


def test_repeated_byte_is_reported_as_fault():
    reading = ProbeReader(make_stepped_board(Fault(kind=FaultType.REPEATED_BYTE, end_s=1, probe=2)), DEFAULT_RIG).read()
    assert {index: fault.name for index, fault in reading.faults.items()} == {1: "garbled"}
    assert math.isnan(reading.celsius[1])

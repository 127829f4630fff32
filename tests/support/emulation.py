"""Factories for rigs, scenarios and emulated boards."""

import msgspec

from edge.emulation.board import EmulatedBoard
from edge.emulation.clocks import SteppedClock
from edge.emulation.scenario import DEFAULT_RIG, Scenario
from edge.rig import Rig

STEADY_LOAD = ((0, 100), (1, 100))


def make_rig(**sections):
    """Return the default emulated rig with `sections` applied. A dict updates a table; other values replace it."""
    tables = msgspec.to_builtins(DEFAULT_RIG)
    for name, value in sections.items():
        tables[name] = tables[name] | value if isinstance(value, dict) else value
    return msgspec.convert(tables, Rig)


def make_ae_alone_rig(**alarms):
    """Return the default emulated rig without thermocouples. `alarms` updates settings with which it can be armed."""
    return make_rig(block=None, probes=[], alarms={"flux_limit_w_cm2": 150, "first_ok_timeout_s": 60} | alarms)


def make_scenario(*faults, load=STEADY_LOAD, **options):
    """Return a scenario with the `Fault` objects `faults`. `options` are further `Scenario` fields."""
    return Scenario(load=load, faults=faults, **options)


def make_stepped_board(*faults, rig=DEFAULT_RIG, **options):
    """Return an emulated board for `rig` with a virtual clock. The other arguments go to `make_scenario`."""
    return EmulatedBoard(rig, make_scenario(*faults, **options), SteppedClock())

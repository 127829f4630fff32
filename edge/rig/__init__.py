"""The rig file: the wiring, the heater block's geometry, and the alarm limits."""

from edge.rig.file import PAPER_RIG, load_rig, write_template
from edge.rig.settings import HeaterBlockSettings, ProbeSettings, Rig

__all__ = ["PAPER_RIG", "HeaterBlockSettings", "ProbeSettings", "Rig", "load_rig", "write_template"]

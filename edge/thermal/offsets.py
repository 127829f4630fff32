"""Stored thermocouple offsets. They belong to the chips, so they are keyed by wiring, outside the rig file."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from edge.errors import UserError
from edge.rig import Rig
from edge.system.files import write_atomically

MAX_OFFSET_C = 5.0  # from the probes' mean: the chip's tolerance is 2 °C, and a thermocouple's is similar


class StoredOffsets(msgspec.Struct, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    measured: datetime
    block_c: float
    type: str
    i2c_device: str
    offsets_c: dict[str, Annotated[float, msgspec.Meta(ge=-MAX_OFFSET_C, le=MAX_OFFSET_C)]]  # to be subtracted


def load_offsets(path: Path, rig: Rig) -> tuple[float, ...] | None:
    """Return the offsets at `path` in °C, in the order of `rig.probes`.

    Returns None unless all the thermocouples were calibrated together, with their present wiring.
    """
    if not rig.probes or not path.exists():
        return None
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=StoredOffsets)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} cannot be read ({error}). Run `hit2flux-edge calibrate` again.") from error
    has_same_chips = (stored.type, stored.i2c_device) == (rig.thermocouples.type, rig.thermocouples.i2c_device)
    if not has_same_chips or any(probe.wiring not in stored.offsets_c for probe in rig.probes):
        return None
    return tuple(stored.offsets_c[str(probe.wiring)] for probe in rig.probes)


def save_offsets(path: Path, rig: Rig, offsets_c: list[float], block_c: float) -> None:
    """Write `offsets_c`, in the order of `rig.probes` and measured at `block_c` °C, over any file at `path`."""
    offsets = StoredOffsets(
        measured=datetime.now().astimezone(),
        block_c=round(block_c, 2),
        type=rig.thermocouples.type,
        i2c_device=rig.thermocouples.i2c_device,
        offsets_c={str(probe.wiring): round(offset, 4) for probe, offset in zip(rig.probes, offsets_c, strict=True)},
    )
    with write_atomically(path, overwrite=True) as temp_path:
        temp_path.write_bytes(msgspec.json.format(msgspec.json.encode(offsets)))

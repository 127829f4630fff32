"""The options of an import. This module needs only the base install."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edge.errors import UserError


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """Each field holds the command-line option of the same name."""

    channel: int | None = None
    test: str | None = None
    sample_rate: float | None = None
    gain_db: float | None = None
    start: str | None = None  # a date and time, or the path of a hit table
    clip_samples: int | None = None
    date_order: str | None = None
    temperatures: Path | None = None
    rig: str | None = None
    clock_offset: float | Literal["auto"] | None = None
    trust_clocks: bool = False
    temperature_unit: str | None = None
    flux_column: str | None = None
    flux_unit: str | None = None
    chf_time: float | None = None  # seconds on the run's clock
    exclude_thermocouple: tuple[str, ...] = ()

    def reject(self, names: Iterable[str], reason: str, hint: str = "Leave it out.") -> None:
        """Raise UserError if one of the fields `names` is set. `reason` follows the flag's name in the message."""
        for name in names:
            if getattr(self, name) not in (None, ()):
                raise UserError(f"--{name.replace('_', '-')} {reason}. {hint}")

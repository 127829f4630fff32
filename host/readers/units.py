"""Infer a column's quantity and unit from its name and unit text."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from edge.errors import UserError
from host.readers.series import Column

W_CM2_PER_UNIT = {"W/cm2": 1.0, "W/m2": 1e-4, "kW/m2": 0.1, "MW/m2": 100.0, "W/mm2": 100.0, "kW/cm2": 1000.0}

_SCALE = re.compile(
    r"(?<![a-z])(?:(celsius|centigrade|kelvin|fahrenheit)|deg(?:ree)?s?[\W_]*([cfk])(?![a-z]))"
    r"|[°º℃] ?([cfk])(?![a-z])|[(\[/] ?o?([cfk]) ?(?:[)\]]|$)|(?:^|(?<!type)[ _,:=-])([cfk])$"
)
# A ° from a Mac, DOS or Asian code page decodes as another non-ASCII character. The capital excludes "Prüf 1".
_MISDECODED_DEGREE = re.compile(r"[^\x00-\x7f](?= ?[CFK](?![^\W\d_]))")
_FLUX_UNIT = re.compile(r"(?<![a-z])([km]?w)[\W_]*(?:per[\W_]*)?([cm]?m)(?![a-z])")
# Power per length or area and per degree, as in W/m2K, W/(m² °C), (W/m2)/K and W m-2 K-1, or per volume.
_OTHER_POWER_UNIT = re.compile(
    r"(?<![a-z])[km]?w[\W_]*(?:per[\W_]*)?[cm]?m"
    r"(?:(?:[^a-z)\]]|\) ?/|per){0,12}(?:deg[a-z]*|kelvin|o?[cfk])(?![a-z])|[\W_]*[3³](?!\d))"
)
_NON_FLUX_NAME = re.compile(r"(?<![a-z])htc(?![a-z])|coeff|conductivity|mass[\W_]*flux")
_OTHER_UNIT = re.compile(r"[km]?(v|volts?|a|amps?|w|watts?|pa|bar|psi[ag]?|hz|l|gpm|slpm|%|rpm|g|n|newtons)")
_OTHER_NAME = re.compile(
    r"press|volt|current|power|flow|sound|phone|alarm|status|^(index|scan|sample|record|row|no|number|id|#)\W*$"
)
_TEMPERATURE_NAME = re.compile(r"temp|thermo|^tc?[\W_]*\d")


def parse_temperature_scale(text: str) -> str | None:
    """Return "C", "K" or "F" if `text` names a temperature scale, else None."""
    match = _SCALE.search(_MISDECODED_DEGREE.sub("°", text.strip().replace("℃", "°C").replace("℉", "°F")).lower())
    return next(group for group in match.groups() if group)[0].upper() if match else None


def get_temperature_scale(column: Column) -> str | None:
    """Return the temperature scale in the unit or name of `column`, or None."""
    if _is_other_thermal_quantity(column):
        return None
    return parse_temperature_scale(column.unit) or parse_temperature_scale(column.name)


def is_flux(column: Column) -> bool:
    """Return whether the name or unit of `column` indicates heat flux."""
    text = " ".join(column).lower()
    return bool("flux" in text or _FLUX_UNIT.search(text)) and not _is_other_thermal_quantity(column)


def is_temperature(column: Column) -> bool:
    """Return whether the name or unit of `column` indicates temperature."""
    if is_flux(column) or _is_other_thermal_quantity(column):
        return False
    return bool(get_temperature_scale(column) or _TEMPERATURE_NAME.search(column.name.lower()))


def may_be_temperature(column: Column) -> bool:
    """Return True unless the name or unit of `column` indicates another quantity."""
    units = [column.unit, *re.findall(r"[(\[](.*?)[)\]]", column.name)]
    is_other_quantity = _OTHER_NAME.search(column.name.lower()) or any(
        _OTHER_UNIT.fullmatch(unit.lower()) for unit in units
    )
    return is_temperature(column) or not (is_other_quantity or is_flux(column) or _is_other_thermal_quantity(column))


def get_w_cm2_per_unit(column: Column, path: Path) -> float | None:
    """Return the W/cm² in one unit of the flux `column` of `path`, or None if it states no unit."""
    text = " ".join(column).strip()
    match = _FLUX_UNIT.search(text.lower())
    scales = {unit.lower(): scale for unit, scale in W_CM2_PER_UNIT.items()}
    is_other_unit = "mW" in text or _OTHER_POWER_UNIT.search(text.lower())
    if match and not is_other_unit and (scale := scales.get(f"{match[1]}/{match[2]}2")):
        return scale
    if match or column.unit.strip() or re.search(r"[(\[/]|btu", text.lower()):
        raise UserError(
            f'{path}: the unit of "{text}" is not one of {", ".join(W_CM2_PER_UNIT)}. '
            "Put one of those in the column's name, or give --flux-unit."
        )
    return None


def make_names_unique(columns: Sequence[Column]) -> tuple[Column, ...]:
    """Number the repeated names of `columns`: T becomes "T #1" and "T #2". A run identifies a column by its name."""
    name_counts, unique_columns = Counter(column.name for column in columns), []
    used_names = set(name_counts)
    for column in columns:
        if name_counts[column.name] > 1:
            name = next(name for number in count(1) if (name := f"{column.name} #{number}") not in used_names)
            used_names.add(name)
            scale = get_temperature_scale(column)  # a suffix such as _F is no longer at the end of the name
            column = Column(name, column.unit or (f"°{scale}" if scale and not is_flux(column) else ""))
        unique_columns.append(column)
    return tuple(unique_columns)


def _is_other_thermal_quantity(column: Column) -> bool:
    """Return whether `column` is a heat transfer coefficient, a conductivity, a mass flux or a power density."""
    return bool(_OTHER_POWER_UNIT.search(" ".join(column).lower()) or _NON_FLUX_NAME.search(column.name.lower()))

"""Write an experiment with a known heat flux in the formats of AEWin, LabVIEW and loggers."""

import hashlib
import re
import shlex
import struct
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from edge.runs import Run
from host.importing.importer import import_source
from host.importing.options import ImportOptions

STEP_V = 10 / 32768
START = datetime(2024, 3, 5, 23, 59, 20)  # midnight is 40 s into the AE record
NAMES = ["Thermo-couple_1", "Thermo-couple_2", "Thermo-couple_3", "Thermo-couple_4", "Vapour Temp", "Liquid Temp"]
POSITIONS_MM = np.array([0, 2.54, 5.08, 7.62])


def hash_files(directory):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in directory.rglob("*") if path.is_file()}


def compute_known_flux(time_s):
    """Return the experiment's heat flux in W/cm² at `time_s`."""
    return np.interp(time_s, [8, 40, 70, 85, 100, 120], [0, 110, 180, 60, 120, 10])


def compute_temperatures(flux):
    """Return the six columns of NAMES in °C for `flux` in W/cm²: four probes, deepest first, vapour and liquid."""
    flux = np.asarray(flux)[:, None]
    probes = 100 + 0.2 * flux + flux / 39.2 * (13 - POSITIONS_MM)
    return np.hstack([probes, 99 + 0.002 * flux, 100 + 0.003 * flux])


def make_boiling_hits(flux_at=compute_known_flux, duration_s=120.0, sample_count=64, rate_hz=4.0, seed=0):
    """Return (time in seconds, ADC counts) pairs, whose rate and level rise with `flux_at` and saturate."""
    rng = np.random.default_rng(seed)
    time_s = np.sort(rng.uniform(0, duration_s, int(rate_hz * duration_s))).round(6)
    intensity = np.clip(flux_at(time_s) / 90, 0.05, 1)
    is_retained = rng.random(time_s.size) < intensity
    levels = 40 * np.sqrt(intensity) * rng.lognormal(0, 0.3, time_s.size)
    return [
        (t, rng.normal(0, v, sample_count).astype("<i2"))
        for t, v in zip(time_s[is_retained], levels[is_retained], strict=True)
    ]


def encode_message(identifier, body=b""):
    """Return the .DTA message with ID `identifier` and `body`."""
    return struct.pack("<HB", len(body) + 1, identifier) + body


def encode_dta_setup(start=START, channels=(1,), rate_khz=1000, gain_db=40, internal_db=0):
    """Return the setup messages of a .DTA file. An argument of None omits its record."""
    items = encode_message(5, bytes([2, 6, 22])) + encode_message(250, b"unknown")
    for channel in channels:
        for identifier, value in ((20, gain_db), (23, internal_db), (22, 45)):
            items += b"" if value is None else encode_message(identifier, bytes([channel, value]))
        if rate_khz:
            items += encode_message(173, struct.pack("<B7xB4xH4xhH2x", 42, channel, rate_khz, -20, 10))
    start_message = encode_message(99, start.ctime().encode() + b"\n\0") if start else b""
    return encode_message(41, b"\0\xa8\x02AEwin\r\n\0") + start_message + encode_message(42, b"\0\x67\0" + items)


def encode_dta_hit(time_s, counts, channel=1):
    """Return the waveform and hit messages for the ADC `counts` at `time_s`."""
    timestamp = round(time_s * 4e6).to_bytes(6, "little") + bytes([channel])
    return encode_message(173, b"\1" + timestamp + b"\0" + counts.tobytes()) + encode_message(1, timestamp + bytes(5))


def write_dta(path, hits, continuation=False, **setup):
    """Write `hits` to the .DTA file `path`, and return it. `setup` is passed to `encode_dta_setup`."""
    with path.open("wb") as file:
        file.write(
            encode_message(8, bytes(8) + encode_dta_setup(**setup)) if continuation else encode_dta_setup(**setup)
        )
        file.writelines(encode_dta_hit(*hit) for hit in hits)
    return path


def write_exports(
    directory, hits, start=START, stem="run_7", channel=1, has_old_header=False, column_count=2, suffix=".csv"
):
    """Write one AEWin export for each of `hits` to `directory`, and return it."""
    directory.mkdir(exist_ok=True)
    for hit_number, (time_s, counts) in enumerate(hits, 1):
        new_header_lines = [
            "TIME UNITS: Seconds",
            "DATA TYPE: WAVEFORM",
            f"NUMBER OF DATA POINTS PER WAVEFORM: {len(counts)}",
        ]
        lines = [
            rf"SOURCE FILE NAME: D:\rig 2\{stem}.DTA",
            *([f"DATE: {start:%A, %B %d, %Y}", f"TIME: {start:%H:%M:%S}"] if start else []),
            "SAMPLE INTERVAL (Seconds):   0.0000010000",
            *(["UNITS: volts"] if has_old_header else ["SIGNAL UNITS: volts", *new_header_lines]),
            f"CHANNEL NUMBER: {channel}",
            f"HIT NUMBER: {hit_number}",
            f"TIME OF TEST: {time_s:.7f}",
            "",
        ]
        volts = (counts * STEP_V).tolist()
        lines += [f"{(i - 20) / 1e6:.7f},{v:.8f}" if column_count == 2 else f"{v:.8f}" for i, v in enumerate(volts)]
        name = f"{stem}_{channel}_{hit_number}_{round(time_s * 1e6)}{suffix}"
        (directory / name).write_bytes("\r\n".join([*lines, ""]).encode())
    return directory


def write_hit_table(path, hits, start=START):
    """Write `hits` (time in seconds, counts, optional channel) to the hit table `path`, and return it."""
    lines = ["", "Express-8 (r) Location Version", "Version V5.92\r", "", start.ctime(), ""]
    lines.append(" ID     SSSSSSSS.mmmuuun      PARA1  CH  RISE  SIG STRNGTH AMP  ABS-ENERGY")
    lines.append(f"128{0:21.7f}")
    for time_s, _, *channel in hits:
        lines.append(
            f"  1{time_s:21.7f}{0.01:11.4f}{channel[0] if channel else 1:4}    12   67.463E-03  47  11.000E+00"
        )
        lines.append(f"  2{time_s:21.7f}{0.01:11.4f}")
    path.write_bytes("\r\n".join([*lines, ""]).encode())
    return path


def format_lvm_channels(start, names, unit, step_s, x0_s=0.0, sample_count=10):
    """Return an .lvm segment header for the channels `names`."""
    fields = {
        "Samples": sample_count,
        "Date": f"{start:%Y/%m/%d}",
        "Time": f"{start:%H:%M:%S.%f}0000000000000",
        "Y_Unit_Label": unit,
        "X_Dimension": "Time",
        "X0": f"{x0_s:.16E}",
        "Delta_X": f"{step_s:.6f}",
    }
    lines = [f"Channels\t{len(names)}"] + [key + f"\t{value}" * len(names) for key, value in fields.items()]
    return "\n".join([*lines, "***End_of_Header***\t", "\t".join(["X_Value", *names, "Comment"]), ""])


def format_lvm_header(start, names=NAMES, unit="Deg C", step_s=0.1, x_columns="One"):
    """Return an .lvm file header and its first segment header."""
    file_start = start - timedelta(seconds=1.5)
    return (
        "LabVIEW Measurement\t\nWriter_Version\t2\nReader_Version\t2\nSeparator\tTab\nDecimal_Separator\t.\n"
        f"Multi_Headings\tNo\nX_Columns\t{x_columns}\nTime_Pref\tAbsolute\nOperator\tlab\n"
        f"Date\t{file_start:%Y/%m/%d}\nTime\t{file_start:%H:%M:%S.%f}\n***End_of_Header***\t\n\t\n"
    ) + format_lvm_channels(start, names, unit, step_s)


def format_lvm_rows(time_s, values):
    """Return `time_s` and `values` as tab-separated rows."""
    return "".join(
        "\t".join(f"{cell:.6f}" for cell in row) + "\n" for row in np.column_stack([time_s, values]).tolist()
    )


def make_log_rows(lead_s=3.25, duration_s=130.0, step_s=0.1, flux_at=compute_known_flux):
    """Return the start, times and temperatures of a log that starts `lead_s` before the AE record."""
    time_s = np.arange(0, duration_s, step_s)
    return START - timedelta(seconds=lead_s), time_s, compute_temperatures(flux_at(time_s - lead_s))


def write_lvm(path, start, time_s, values, names=NAMES, unit="Deg C"):
    """Write `values` at `time_s` from `start` to the .lvm file `path`, and return it."""
    text = format_lvm_header(start, names, unit, time_s[1] - time_s[0]) + format_lvm_rows(time_s, values)
    path.write_bytes(text.encode("cp1252"))
    return path


def write_csv(path, start, time_s, values, names=NAMES, time_format="%Y-%m-%d %H:%M:%S.%f", time_header="Timestamp"):
    """Write `values` at `time_s` from `start` to the CSV log `path`, and return it."""
    timestamps = (f"{start + timedelta(seconds=t):{time_format}}" for t in time_s)
    rows = (
        ",".join([timestamp, *(f"{value:.4f}" for value in row)])
        for timestamp, row in zip(timestamps, values, strict=True)
    )
    path.write_text("\n".join([",".join([time_header, *names]), *rows, ""]), encoding="utf-8")
    return path


def read_doc_page(name):
    """Return the text of docs/`name`.md."""
    return (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text("utf-8")


def read_doc_commands(name):
    """Return the arguments of each `hit2flux` command in docs/`name`.md."""
    return [shlex.split(line) for line in re.findall(r"(?m)^hit2flux (.*)", read_doc_page(name))]


def import_run(source, output_path=None, **options):
    """Import `source` in this process. Return the run's info, hit times and labels."""
    output_path = output_path or source.parent / f"{len(list(source.parent.iterdir()))}.run"
    (path,) = import_source(source, output_path, ImportOptions(**options))
    with Run(path) as run:
        return run.info, run.columns("time_s")[0], run.reference()

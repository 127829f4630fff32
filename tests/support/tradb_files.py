"""Write Vallen .tradb files."""

import io
import sqlite3
from contextlib import closing

import soundfile

STEP_MV = 0.003


def write_tradb(path, hits, use_flac=False):
    """Write `hits` (time in seconds, counts) on channel 1, newest first, to `path`, and return it."""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(
            "PRAGMA page_size=512; PRAGMA synchronous=OFF;"
            "CREATE TABLE tr_data (Time, ParamID, Chan, Pretrigger, Thr, SampleRate, Samples, DataFormat, Data);"
            "CREATE TABLE tr_globalinfo (Key, Value); INSERT INTO tr_globalinfo VALUES ('TimeBase', '10000000');"
            f"CREATE TABLE tr_params (ID, Chan, ADC_µV, TR_mV); INSERT INTO tr_params VALUES (2, 1, 2.0, {STEP_MV});"
        )
        for time_s, counts in reversed(hits):
            data = counts.tobytes()
            if use_flac:
                soundfile.write(file := io.BytesIO(), counts, 1000, format="FLAC")
                data = file.getvalue()
            connection.execute(
                "INSERT INTO tr_data VALUES (?, 2, 1, 4, 50, 2000000, ?, ?, ?)",
                (round(time_s * 1e7), len(counts), 2 * use_flac, data),
            )
    return path

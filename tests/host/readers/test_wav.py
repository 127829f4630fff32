import struct

import numpy as np
import pytest
import soundfile

from edge.runs import Run
from tests.support.lab_files import import_run

SIGNAL = 0.5 * np.sin(np.arange(8000) * np.pi / 4)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("stored_bytes", [0, 2400], ids=["never written", "stale"])
def test_samples_beyond_an_unfinished_header_are_read_with_a_notice(tmp_path, caplog, subtype, stored_bytes):
    caplog.set_level("INFO")
    path = tmp_path / "a.wav"
    soundfile.write(path, np.column_stack([0 * SIGNAL, SIGNAL]), 8000, subtype)
    data = bytearray(path.read_bytes())
    size_index = data.index(b"data") + 4
    struct.pack_into("<I", data, 4, size_index - 4 + stored_bytes)
    struct.pack_into("<I", data, size_index, stored_bytes)
    path.write_bytes(data)
    import_run(path, tmp_path / "a.run", channel=2)
    with Run(tmp_path / "a.run") as run:
        np.testing.assert_allclose(run.waveforms().ravel(), SIGNAL, atol=1e-4)
    assert "unfinished header" in caplog.text


@pytest.mark.parametrize("container", ["WAV", "RF64"])
@pytest.mark.parametrize(
    "tail", [b"", b"LIST" + struct.pack("<I", 2000) + bytes(2000), b"ID3\4" + bytes(2000)], ids=len
)
def test_metadata_after_the_samples_is_not_read_as_samples(tmp_path, caplog, container, tail):
    caplog.set_level("INFO")
    path = tmp_path / "a.wav"
    soundfile.write(path, SIGNAL, 8000, format=container)
    path.write_bytes(path.read_bytes() + tail)
    assert import_run(path)[1].size == 20 and "unfinished" not in caplog.text

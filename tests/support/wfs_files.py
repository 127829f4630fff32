"""Write AEWin .wfs streams."""

import struct

import numpy as np

from tests.support.lab_files import encode_message

RECORD_SAMPLES = 4096


def encode_wfs_header(rate_khz=1000, start_index=0, pretrigger_samples=0, sample_type=2):
    """Return the setup and start messages. The rate at offset 6 is wrong unless `rate_khz` is 1000, as in AEWin's."""
    setup = struct.pack("<B2xBBI2xI2xi", 42, sample_type, 1, 1_000_000, rate_khz, -pretrigger_samples)
    return encode_message(174, setup) + b"\0\0" + encode_message(174, struct.pack("<B11xI", 174, start_index))


def encode_wfs_records(counts_by_channel, record_samples=RECORD_SAMPLES):
    """Return the interleaved sample messages of each channel's counts. Their position fields jump."""
    return b"".join(
        encode_message(174, struct.pack("<B6xB15xI", 1, channel, 7 * index) + record.astype("<i2").tobytes())
        for index in range(0, max(map(len, counts_by_channel.values())), record_samples)
        for channel, counts in counts_by_channel.items()
        if (record := counts[index : index + record_samples]).size
    )


def make_burst_signal(sample_count, burst_indices, seed=0):
    """Return low noise in ADC counts, with a decaying burst that starts at each of `burst_indices`."""
    counts = np.random.default_rng(seed).integers(-20, 20, sample_count, dtype=np.int16)
    burst = (3000 * np.exp(-np.arange(600) / 150) * np.cos(np.arange(600))).astype(np.int16)
    for index in burst_indices:
        counts[index : index + burst.size] += burst[: sample_count - index]
    return counts

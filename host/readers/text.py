"""Decode users' text files. No other module chooses an encoding for them."""

from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

SAMPLE_BYTES = 1 << 18  # covers the longest header that a reader accepts
# Unrestricted, a header with one ° or µ is reported as an Asian or DOS code page. Latin-1 accepts the five bytes that
# Windows-1252 leaves undefined, so there is always a match. UTF-16 matches only with a byte order mark (BOM).
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def open_text(path: Path) -> TextIO:
    """Open `path` as a text stream without a BOM, leaving line endings untranslated.

    The first SAMPLE_BYTES determine the encoding. Undecodable bytes after them are in data rows, and are replaced.
    """
    with path.open("rb") as file:
        encoding = _detect_encoding(file.read(SAMPLE_BYTES), SAMPLE_BYTES)
    return path.open(encoding=encoding, errors="replace", newline="")


def read_text(path: Path, max_bytes: int = -1, sample_bytes: int = SAMPLE_BYTES) -> str:
    """Return the first `max_bytes` of `path` (default: all) as text. The first `sample_bytes` give the encoding."""
    with path.open("rb") as file:
        data = file.read(max_bytes)
    return data.decode(_detect_encoding(data, sample_bytes), "replace")


def _detect_encoding(data: bytes, sample_bytes: int) -> str:
    sample = data[:sample_bytes]
    if len(sample) == sample_bytes:  # it must not end inside a UTF-8 character or a UTF-16 code unit
        end = len(sample)
        while end > 2 and not sample[end - 2 : end].isascii():
            end -= 2
        sample = sample[:end]
    # One-byte chunks disable the language statistics, which tables of numbers mislead: only validity counts.
    matches = from_bytes(
        sample, steps=1, chunk_size=1, threshold=10, cp_isolation=ENCODINGS, preemptive_behaviour=False
    )
    return "utf_8_sig" if matches[0].encoding == "utf_8" else matches[0].encoding

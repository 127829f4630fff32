import io
import zipfile

import pytest

from edge.deployment.bundle import Bundle, pack_bundle, read_bundle_files, unpack_bundle
from edge.errors import UserError

BUNDLE = Bundle(rig=b"[alarms]\nflux_limit_w_cm2 = 110\n", model=b"a model")


def test_empty_model_file_is_rejected(tmp_path):
    (tmp_path / "empty.model").touch()
    with pytest.raises(UserError, match="not a Hit2Flux model"):
        read_bundle_files(None, tmp_path / "empty.model")


def test_bundle_round_trips():
    assert unpack_bundle(io.BytesIO(pack_bundle(BUNDLE))) == BUNDLE


def test_truncation_or_bit_flip_never_changes_bundle_contents():
    archive_bytes = pack_bundle(BUNDLE)
    copies = [archive_bytes[:offset] for offset in range(len(archive_bytes))]
    copies += [
        archive_bytes[:offset] + bytes([archive_bytes[offset] ^ 1 << bit]) + archive_bytes[offset + 1 :]
        for offset in range(len(archive_bytes))
        for bit in range(8)
    ]
    for copy in copies:
        try:
            assert unpack_bundle(io.BytesIO(copy)) == BUNDLE
        except UserError as error:
            assert "damaged" in str(error)


def test_archive_with_unexpected_members_is_rejected():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("../rig.toml", "")
    with pytest.raises(UserError, match="not a bundle"):
        unpack_bundle(io.BytesIO(buffer.getvalue()))

import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.errors import UserError
from edge.model.file import Model, load_model, save_model


@pytest.fixture(scope="module")
def model(model_path):
    return load_model(model_path)


def test_save_is_byte_reproducible(model, model_path, tmp_path):
    save_model(model, tmp_path / "copy.model")
    assert (tmp_path / "copy.model").read_bytes() == model_path.read_bytes()


def test_save_does_not_overwrite_other_file_types(model, simulated_runs, tmp_path):
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "user data")
    for path in (simulated_runs[0], tmp_path / "notes.zip"):
        with pytest.raises(UserError, match="will not be overwritten"):
            save_model(model, path)


def test_save_overwrites_model_file(model, model_path, tmp_path):
    for _ in range(2):
        save_model(model, tmp_path / "flux.model")
    assert (tmp_path / "flux.model").read_bytes() == model_path.read_bytes()


@given(data=st.data())
def test_corrupt_model_is_rejected_or_loads_unchanged(model, model_path, tmp_path_factory, data):
    content, path = bytearray(model_path.read_bytes()), tmp_path_factory.getbasetemp() / "altered.model"
    # The archive's directory is at the end.
    index = data.draw(st.integers(0, len(content) - 1) | st.integers(-400, -1))
    content[index] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content[:index] if data.draw(st.booleans()) else content)
    try:
        assert load_model(path).parts == model.parts
    except UserError as error:
        assert str(path) in str(error)


def test_a_changed_member_fails_the_checksum(model_path, tmp_path):
    with zipfile.ZipFile(model_path) as original, zipfile.ZipFile(tmp_path / "edited.model", "w") as edited:
        for name in original.namelist():
            edited.writestr(name, original.read(name).replace(b'"window":25', b'"window":20'))
    with pytest.raises(UserError, match="checksum does not match"):
        load_model(tmp_path / "edited.model")


def test_reference_output_mismatch_is_rejected(model, tmp_path):
    reference, buffer = np.load(io.BytesIO(model.parts["known.npz"])), io.BytesIO()
    np.savez(buffer, inputs=reference["inputs"], outputs=reference["outputs"] + 3)
    save_model(Model(model.manifest, model.parts | {"known.npz": buffer.getvalue()}), tmp_path / "mismatched.model")
    with pytest.raises(UserError, match="differs from its reference outputs by 3 W"):
        load_model(tmp_path / "mismatched.model")


def test_newer_format_is_rejected_with_upgrade_hint(model, tmp_path):
    manifest = json.dumps({"format_version": 3}).encode()
    save_model(Model(model.manifest, model.parts | {"manifest.json": manifest}), tmp_path / "new.model")
    with pytest.raises(UserError, match=r"model format 3.*Upgrade"):
        load_model(tmp_path / "new.model")

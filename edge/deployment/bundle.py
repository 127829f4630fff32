"""The files of a deployment, serialised as a zip archive so that truncation and corruption are detected."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO, NamedTuple

from edge.drivers.adc import check_clock_setting
from edge.errors import UserError
from edge.model.file import Model, load_model
from edge.model.predictor import Predictor
from edge.rig import Rig, load_rig
from edge.rig.settings import FULL_SCALE_MISSING_TEXT
from edge.system.paths import MODEL_FILE_NAME, RIG_FILE_NAME

MAX_BYTES = 512 << 20
NO_MODEL = b""


class Bundle(NamedTuple):
    """The contents of a rig file and a model file. None keeps the installed file."""

    rig: bytes | None
    model: bytes | None  # NO_MODEL removes the installed model


def verify_files(rig_path: Path | None, model_path: Path | None) -> tuple[Rig | None, Model | None]:
    """Load and return the rig and the model. Raises UserError if either is invalid, or they are incompatible."""
    rig = load_rig(rig_path.absolute()) if rig_path else None
    model = load_model(model_path) if model_path else None
    if rig and rig.sensor.source == "audio":
        if rig.sensor.audio_device is None:
            raise UserError("Set audio_device under [sensor]. `hit2flux-edge check --rig FILE` lists the audio inputs.")
        if rig.sensor.full_scale_v is None:
            raise UserError(FULL_SCALE_MISSING_TEXT)
    if rig and rig.sensor.source == "spi":
        check_clock_setting(rig.sensor.spi_clock_hz)
    if rig and model:
        try:
            Predictor(model, rig.sensor.build_acquisition())
        except UserError as error:
            raise UserError(
                f"The model is incompatible with the rig. {error}\n"
                "To record with this rig file and train on its runs, deploy it with --no-model."
            ) from error
    return rig, model


def read_bundle_files(rig_path: Path | None, model_path: Path | None, no_model: bool = False) -> Bundle:
    """Verify `rig_path` and `model_path`, and return their contents. `no_model` removes the installed model."""
    if model_path and no_model:
        raise UserError("Specify either --model or --no-model.")
    if not (rig_path or model_path or no_model):
        raise UserError("There is nothing to install. Specify --model, --rig, or both.")
    if model_path and model_path.is_file() and (byte_count := model_path.stat().st_size) > MAX_BYTES:
        raise UserError(
            f"{model_path} is {byte_count:,} bytes, and the limit for a Pi is {MAX_BYTES:,}. Train with --preset edge."
        )
    verify_files(rig_path, model_path)
    default_model = NO_MODEL if no_model else None
    return Bundle(
        rig=rig_path.read_bytes() if rig_path else None, model=model_path.read_bytes() if model_path else default_model
    )


def read_release(release: Path) -> Bundle:
    """Return the contents of the release directory `release`."""
    model_path = release / MODEL_FILE_NAME
    return Bundle((release / RIG_FILE_NAME).read_bytes(), model_path.read_bytes() if model_path.exists() else NO_MODEL)


def pack_bundle(bundle: Bundle) -> bytes:
    """Return `bundle` as an uncompressed zip archive."""
    members = {
        name: content
        for name, content in zip((RIG_FILE_NAME, MODEL_FILE_NAME), bundle, strict=True)
        if content is not None
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = " ".join(members).encode()  # detects a member lost from the central directory
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def unpack_bundle(file: BinaryIO) -> Bundle:
    """Read an archive from `file`. Raises UserError unless it is intact output of `pack_bundle`."""
    try:
        with zipfile.ZipFile(io.BytesIO(file.read(MAX_BYTES + (2 << 20)))) as archive:
            names = archive.namelist()
            if (
                names not in ([RIG_FILE_NAME], [MODEL_FILE_NAME], [RIG_FILE_NAME, MODEL_FILE_NAME])
                or archive.comment.decode().split() != names
            ):
                raise ValueError(f"unexpected archive members: {names}")
            if any(member.compress_type for member in archive.infolist()):
                raise ValueError("its members are compressed")
            return Bundle(*(archive.read(name) if name in names else None for name in (RIG_FILE_NAME, MODEL_FILE_NAME)))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise UserError(
            f"The file is damaged, truncated or not a bundle ({error}). Nothing was changed. Deploy it again."
        ) from error

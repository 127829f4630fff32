"""The model file: a zip archive of data, with no executable content."""

import hashlib
import io
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.model.manifest import FORMAT_VERSION, Manifest, convert_manifest
from edge.model.network import Network
from edge.system.files import check_output_path, has_signature, write_atomically

SIGNATURE = b"PK\x03\x04"
MAX_BYTES = 1 << 30
REFERENCE_OUTPUT_TOLERANCE = 0.01  # of the flux range: interpreters round int8 arithmetic differently

_MANIFEST, _NETWORK, _REFERENCE, _WEIGHTS, _CHECKSUM = (
    "manifest.json",
    "network.tflite",
    "known.npz",
    "weights.npz",
    "sha256",
)


@dataclass(frozen=True)
class Model:
    """A model file in memory."""

    manifest: Manifest
    parts: dict[str, bytes]  # the archive's members, without the checksum

    def __repr__(self) -> str:
        manifest, (min_flux, max_flux) = self.manifest, self.manifest.flux_range_w_cm2
        origin = ", trained on simulated data" if manifest.simulated else ""
        return (
            f"<Model {self.checksum[:12]}: {manifest.preset} preset, {manifest.parameters:,} parameters, "
            f"{min_flux:z.0f} to {max_flux:z.0f} W/cm²{origin}>"
        )

    @property
    def tflite(self) -> bytes:
        return self.parts[_NETWORK]

    @cached_property
    def checksum(self) -> str:
        return _compute_checksum(self.parts)

    def load_float_weights(self) -> list[NDArray[np.float32]]:
        """Return the unquantized weights, which only an `edge` model stores, for fine-tuning."""
        return list(np.load(io.BytesIO(self.parts[_WEIGHTS]), allow_pickle=False).values())


def build_model(
    manifest: Manifest, tflite: bytes, reference_inputs: NDArray[np.float32], weights: list[NDArray[np.float32]]
) -> Model:
    """Return a model of `manifest`, `tflite` and the float `weights`, with its outputs for `reference_inputs`."""
    reference = _encode_zip(
        {"inputs.npy": _encode_npy(reference_inputs), "outputs.npy": _encode_npy(Network(tflite).run(reference_inputs))}
    )
    float_weights = _encode_zip({f"{index:02}.npy": _encode_npy(array) for index, array in enumerate(weights)})
    return Model(
        manifest,
        {_MANIFEST: msgspec.json.encode(manifest), _NETWORK: tflite, _REFERENCE: reference, _WEIGHTS: float_weights},
    )


def check_model_output(path: Path) -> None:
    """Raise `UserError` if `path` exists and is not a model file."""
    check_output_path(path, replaces=SIGNATURE if is_model_file(path) else None)


def save_model(model: Model, path: Path) -> None:
    """Write `model` to `path` atomically. Only a model file is overwritten."""
    check_model_output(path)
    with write_atomically(path, replaces=SIGNATURE) as temp_path:
        temp_path.write_bytes(_encode_zip(model.parts | {_CHECKSUM: model.checksum.encode()}))


def is_model_file(path: Path) -> bool:
    """Return whether `path` has a model file's header. The rest of the file is not checked."""
    if not has_signature(path, SIGNATURE):
        return False
    with path.open("rb") as file:
        return file.read(30 + len(_MANIFEST))[30:] == _MANIFEST.encode()


def load_model(path: str | Path) -> Model:
    """Return the model at `path`, after verifying its checksum and its reference outputs on this interpreter."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"There is no model {path}. Check the name, or make one with `hit2flux train`.")
    if not is_model_file(path):
        raise UserError(f"{path} is not a Hit2Flux model. Make one with `hit2flux train` or `import-weights`.")
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if (total_bytes := sum(member.file_size for member in members)) > MAX_BYTES:
                raise ValueError(f"its members total {total_bytes:,} bytes, and the limit is {MAX_BYTES:,}")
            if compressed_names := [member.filename for member in members if member.compress_type]:
                raise ValueError(f"compression is not supported: {', '.join(compressed_names)}")
            parts = {member.filename: archive.read(member) for member in members}
        manifest_fields = msgspec.json.decode(parts[_MANIFEST])
        if (version := manifest_fields["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{path} has model format {version}; this release reads {FORMAT_VERSION}. Upgrade hit2flux."
            )
        stored_checksum = parts.pop(_CHECKSUM)
        model = Model(convert_manifest(manifest_fields), parts)
        if stored_checksum != model.checksum.encode():
            raise ValueError("its checksum does not match")
    except (
        zipfile.BadZipFile,
        msgspec.DecodeError,
        EOFError,
        OSError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise UserError(f"{path} is damaged or truncated ({error}). Copy it again, or train it again.") from error
    _check_reference_outputs(model, path)
    return model


def _check_reference_outputs(model: Model, path: Path) -> None:
    hint = "Reinstall hit2flux, so that the TFLite interpreter and numpy match its requirements."
    try:
        reference = np.load(io.BytesIO(model.parts[_REFERENCE]), allow_pickle=False)
        difference = np.abs(Network(model.tflite).run(reference["inputs"]) - reference["outputs"]).max()
    except (ImportError, RuntimeError, SystemError, ValueError) as error:
        raise UserError(f"This machine's interpreter cannot run {path} ({error}). {hint}") from error
    tolerance_w_cm2 = REFERENCE_OUTPUT_TOLERANCE * model.manifest.span_w_cm2
    if not difference <= tolerance_w_cm2:
        raise UserError(
            f"{path} differs from its reference outputs by {difference:.3g} W/cm² on this machine "
            f"(limit {tolerance_w_cm2:.3g}). {hint}"
        )


def _compute_checksum(parts: dict[str, bytes]) -> str:
    lines = (f"{hashlib.sha256(parts[name]).hexdigest()}  {name}\n" for name in sorted(parts))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _encode_npy(array: NDArray[np.floating]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _encode_zip(members: dict[str, bytes]) -> bytes:
    """Return a zip archive of `members` without timestamps, so that the bytes are reproducible."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()

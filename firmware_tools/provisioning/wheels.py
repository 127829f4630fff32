"""Builds a wheel of the running code and, for a Pi with no internet, downloads its libraries."""

import base64
import hashlib
import logging
import subprocess
import sys
import zipfile
from importlib import metadata, resources
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

import edge
import firmware_tools
from edge.errors import UserError

logger = logging.getLogger(__name__)

SOURCE_ONLY_PACKAGE = "spidev"  # has no wheel
BUILD_BACKEND = "setuptools"  # builds SOURCE_ONLY_PACKAGE
CONSTRAINTS = resources.files(__package__) / "pi-constraints.txt"  # written by `make constraints`


class Platform(NamedTuple):
    """The Pi's Python platform."""

    machine: str  # the userland architecture: 32-bit Pi OS runs on a 64-bit kernel
    python: str  # such as 3.11
    glibc_minor: int
    has_spidev: bool


def build_wheel(output_directory: Path) -> Path:
    """Write the running packages as a reproducible wheel in `output_directory`, and return its path."""
    members = {}
    for package in (edge, firmware_tools):
        package_directory = Path(package.__path__[0])
        for path in sorted(package_directory.rglob("*")):
            relative_path = path.relative_to(package_directory.parent)
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in relative_path.parts):
                members[relative_path.as_posix()] = path.read_bytes()

    name = f"hit2flux-{edge.__version__}"
    requires_dist = "".join(f"Requires-Dist: {line}\n" for line in _get_declared_requirements())
    metadata_files = {
        "METADATA": f"Metadata-Version: 2.1\nName: hit2flux\nVersion: {edge.__version__}\n{requires_dist}",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: hit2flux\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nhit2flux-edge = edge.cli:main\n",
    }
    members |= {f"{name}.dist-info/{member_name}": text.encode() for member_name, text in metadata_files.items()}
    record_lines = [
        f"{member_name},sha256={_compute_record_digest(content)},{len(content)}\n"
        for member_name, content in members.items()
    ]
    members[f"{name}.dist-info/RECORD"] = "".join([*record_lines, f"{name}.dist-info/RECORD,,\n"]).encode()

    wheel_path = output_directory / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(wheel_path, "w") as archive:
        for member_name, content in members.items():
            member = zipfile.ZipInfo(member_name)
            member.create_system, member.external_attr = 3, 0o100644 << 16  # Unix attributes on any OS
            archive.writestr(member, content)
    return wheel_path


def get_pinned_requirements(platform: Platform) -> list[str]:
    """Return name==version pins of the base and [pi] libraries and all their dependencies on `platform`."""
    excluded_names = {BUILD_BACKEND, SOURCE_ONLY_PACKAGE} if platform.has_spidev else {BUILD_BACKEND}
    return [pin for name, pin in _select_pins(platform).items() if name not in excluded_names]


def _select_pins(platform: Platform) -> dict[str, str]:
    """Return the pins for `platform` by name. pip would evaluate their markers for the workstation instead."""
    environment = {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": platform.machine,
        "python_version": platform.python,
        "python_full_version": f"{platform.python}.0",
    }
    pins = map(Requirement, CONSTRAINTS.read_text(encoding="utf-8").splitlines())
    return {
        pin.name: f"{pin.name}{pin.specifier}" for pin in pins if not pin.marker or pin.marker.evaluate(environment)
    }


def download_libraries(platform: Platform, cache_directory: Path, output_directory: Path) -> None:
    """Copy the libraries for `platform` to `output_directory`, after downloading any that `cache_directory` lacks."""
    tags = [f"manylinux_2_{minor}" for minor in range(platform.glibc_minor, 16, -1)] + ["manylinux2014", "linux"]
    platform_options = [
        f"--python-version={platform.python}",
        *(f"--platform={tag}_{platform.machine}" for tag in tags),
    ]
    pins = get_pinned_requirements(platform)
    source_pins = [pin for pin in pins if pin.startswith(SOURCE_ONLY_PACKAGE)]
    binary_pins = [pin for pin in pins if pin not in source_pins]
    if source_pins:
        binary_pins.append(_select_pins(platform)[BUILD_BACKEND])
    downloads = {"wheels": ["--only-binary=:all:", *platform_options, *binary_pins]}
    if source_pins:
        downloads["sources"] = [*platform_options, *source_pins]

    cache_directory.mkdir(parents=True, exist_ok=True)
    cache_options = ["--no-index", "--find-links", cache_directory.resolve().as_uri(), "--dest", str(output_directory)]
    for distribution_type, download_arguments in downloads.items():
        if _run_pip_download(*cache_options, *download_arguments) is None:
            continue
        logger.info(
            f"Downloading {distribution_type} for {platform.machine}, Python {platform.python}, in {cache_directory}"
        )
        download_error = _run_pip_download("--dest", str(cache_directory.resolve()), *download_arguments)
        if error_message := download_error or _run_pip_download(*cache_options, *download_arguments):
            hint = "This needs pip, and internet access for the first download."
            if platform.machine == "armv7l":
                hint += " A 32-bit OS also needs the extra index from the Pi's /etc/pip.conf, in PIP_EXTRA_INDEX_URL."
            raise UserError(f"pip could not download the Pi's libraries:\n{error_message}\n{hint}")


def _get_declared_requirements() -> list[str]:
    try:
        return metadata.requires("hit2flux") or []
    except metadata.PackageNotFoundError as error:
        raise UserError(
            "This copy of hit2flux is not installed. In the project's directory, run: pip install ."
        ) from error


def _run_pip_download(*arguments: str) -> str | None:
    """Run `pip download` with `arguments`. Return None on success, and otherwise the end of its standard error."""
    command = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--quiet",
        "--disable-pip-version-check",
        *arguments,
    ]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode == 0:
        return None
    return "\n".join(result.stderr.strip().splitlines()[-6:]) or f"pip exited with status {result.returncode}"


def _compute_record_digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()

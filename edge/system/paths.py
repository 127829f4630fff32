"""File system paths on a provisioned Pi. Standard library only: provisioning's first stage has no other."""

import os
from dataclasses import dataclass
from pathlib import Path

SERVICE_USER = "hit2flux"  # and its group, whose members may deploy and pull
UNIT_NAME = "hit2flux.service"
SOFTWARE_DIRECTORY = "opt/hit2flux"
PROGRAM_PATH = f"{SOFTWARE_DIRECTORY}/venv/bin/hit2flux-edge"

# In a release's directory
RIG_FILE_NAME = "rig.toml"
MODEL_FILE_NAME = "flux.model"
PREVIOUS_LINK_NAME = "previous"  # a link to the release that this one replaced


@dataclass(frozen=True)
class InstallPaths:
    """The paths of an installation under `root`."""

    root: Path = Path("/")  # another directory substitutes for the Pi's file system

    @property
    def has_custom_root(self) -> bool:
        return self.root != Path("/")

    @property
    def unit(self) -> Path:
        return self.root / "etc/systemd/system" / UNIT_NAME

    @property
    def home(self) -> Path:
        return self.root / "var/lib/hit2flux"

    @property
    def runs(self) -> Path:
        return self.home / "runs"

    @property
    def state(self) -> Path:
        return self.home / "state"

    @property
    def releases(self) -> Path:
        return self.home / "releases"

    @property
    def current(self) -> Path:
        """A link to the release that starts at boot."""
        return self.home / "current"

    @property
    def trial(self) -> Path:
        """A link to the release that an install is testing. It is valid only while that install's process runs."""
        return self.home / "trial"

    @property
    def running(self) -> Path:
        """A link to the release that the service last started."""
        return self.home / "running"


def resolve_symlink(link: Path) -> Path | None:
    """Return the directory that `link` points to, or None if either is missing."""
    return link.resolve() if link.is_dir() else None


def replace_symlink(link: Path, directory: Path) -> None:
    """Point `link` at `directory` by an atomic rename, and flush the change to disk."""
    temp_link = link.with_name(f".{link.name}.new")
    temp_link.unlink(missing_ok=True)
    temp_link.symlink_to(os.path.relpath(directory.resolve(), link.parent.resolve()))
    temp_link.replace(link)
    fsync_path(link.parent)


def is_same_file(path: Path, file_stat: os.stat_result) -> bool:
    """Return whether `path` still names the file that `file_stat` describes."""
    try:
        return os.path.samestat(path.stat(), file_stat)
    except (FileNotFoundError, NotADirectoryError):
        return False


def fsync_path(path: Path) -> None:
    """Flush the contents of the file, or the entries of the directory, at `path` to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""The pinned versions, checked against setup.cfg."""

import configparser
import re
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from edge.cli.common import LATEST_PYTHON
from firmware_tools.provisioning.wheels import CONSTRAINTS, Platform, get_pinned_requirements

ROOT = Path(__file__).parents[1]
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg", encoding="utf-8")


def find_unsatisfied(pins, extras, **environment):
    """The requirements in setup.cfg that have no pin, or whose pin is outside their range."""
    versions = dict(pin.split("==") for pin in pins)
    assert len(versions) == len(pins), "a library has two pins"
    sections = [SETUP["options"]["install_requires"], *(SETUP["options.extras_require"][name] for name in extras)]
    declared = [Requirement(line) for line in "\n".join(sections).splitlines() if line]
    return [
        requirement
        for requirement in declared
        if not requirement.marker or requirement.marker.evaluate(environment)
        if not (version := versions.get(canonicalize_name(requirement.name))) or version not in requirement.specifier
    ]


@pytest.mark.parametrize("path", [ROOT / "constraints.txt", CONSTRAINTS], ids=lambda path: path.name)
def test_constraints_hold_only_names_versions_and_markers(path):
    assert [
        line for line in path.read_text().splitlines() if not re.fullmatch(r"[\w-]+==[\w.]+( ; [^/]+)?", line)
    ] == []


def test_workstation_pins_satisfy_every_extra():
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    assert (
        find_unsatisfied(pins, SETUP["options.extras_require"], sys_platform="linux", platform_machine="x86_64") == []
    )


@pytest.mark.parametrize(("machine", "python_version"), [("armv7l", "3.11"), ("aarch64", "3.11"), ("aarch64", "3.13")])
def test_pi_pins_satisfy_the_pi_and_audio_extras(machine, python_version):
    pins = get_pinned_requirements(Platform(machine, python_version, glibc_minor=36, has_spidev=False))
    assert find_unsatisfied(pins, ["pi", "audio"], sys_platform="linux", platform_machine=machine) == []


def test_the_latest_python_is_the_same_in_every_file():
    major, minor = LATEST_PYTHON
    supported = SpecifierSet(SETUP["options"]["python_requires"])
    assert (ROOT / ".python-version").read_text().strip() == f"{major}.{minor}"
    assert f"{major}.{minor}" in supported and f"{major}.{minor + 1}" not in supported

"""Checks the documentation against the programs. Each feature's own tests run the commands on its page."""

import re
import shlex
from pathlib import Path

import click
import pytest

from edge.cli import main as edge_program
from edge.model.manifest import Manifest
from edge.runs import Run, RunInfo
from host.cli import main as host_program

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PROGRAMS = {"hit2flux": host_program, "hit2flux-edge": edge_program}
parametrize_pages = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def test_every_command_parses():
    lines = [line for text in PAGES.values() for line in re.findall(r"(?m)^hit2flux(?:-edge)? .*", text)]
    assert len(lines) > 40
    for line in lines:
        program, name, *arguments = shlex.split(line, comments=True)
        command = PROGRAMS[program].commands[name]
        options = {flag for parameter in command.params for flag in parameter.opts}
        assert {token for token in arguments if token.startswith("-")} <= options, line


def test_every_command_is_documented():
    manual = "\n".join(PAGES.values())
    for program, group in PROGRAMS.items():
        visible_names = [name for name in group.list_commands(click.Context(group)) if not group.commands[name].hidden]
        assert [name for name in visible_names if f"{program} {name}" not in manual and f"`{name}`" not in manual] == []


@parametrize_pages
def test_links_resolve(path):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[path])
    for name, anchor in links:
        target = (path.parent / name).resolve() if name else path
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", PAGES[target])
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor


@parametrize_pages
def test_readme_links_to_page(path):
    assert path.name == "README.md" or f"(docs/{path.name})" in PAGES[ROOT / "README.md"]


def test_every_stored_field_is_documented(simulated_runs):
    with Run(simulated_runs[0]) as run:
        columns = {name for (name,) in run.query("SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c")}
    documented_names = set(re.findall(r"`(\w+)`", PAGES[ROOT / "docs/formats.md"]))
    assert {*columns, *RunInfo.__struct_fields__, *Manifest.__struct_fields__} - documented_names == set()

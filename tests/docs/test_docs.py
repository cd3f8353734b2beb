"""The manual agrees with the code."""

import re
import runpy
import shlex
import sys

import pytest

from prodwheels.cli import COMMANDS, build_parser
from support.tools import PRODWHEELS, REPO, run

PAGES = sorted([*REPO.glob("*.md"), *REPO.glob("docs/*.md")])


def test_the_generated_references_are_current():
    recipes = runpy.run_path(REPO / "scripts/recipe_reference.py")
    page = recipes["PAGE"].read_text(encoding="utf-8")
    assert recipes["updated"](page) == page, "run scripts/recipe_reference.py"
    commands = runpy.run_path(REPO / "scripts/command_reference.py")
    page = commands["PAGE"].read_text(encoding="utf-8")
    assert commands["page"]() == page, "run scripts/command_reference.py"


def test_every_command_line_in_the_manual_parses():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", " ")
    program = r"(?:\$ )?(?:prodwheels|scripts/setup\.sh|python build_prod_wheels\.py)"
    lines = re.findall(rf"^{program} ((?:{'|'.join(COMMANDS)}) [^|>\n]*)", text, re.MULTILINE)
    parser = build_parser()
    parsed = [parser.parse_args(shlex.split(line, comments=True)) for line in lines]
    assert {args.command for args in parsed} == set(COMMANDS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = (REPO / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES if f"{page.name})" not in readme] == ["README.md"]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_and_imports_no_library(command):
    result = run(sys.executable, "-X", "importtime", *PRODWHEELS[1:], *command.split(), "--help")
    assert f"  prodwheels {command}" in result.stdout.partition("examples:")[2]
    slow = "pydantic|rich|packaging|elftools|jinja2|subprocess|prodwheels.process"
    assert not re.search(rf"\| +({slow})$", result.stderr, re.M)

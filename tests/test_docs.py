"""The examples in the README and the docs run, and their links lead somewhere."""

import itertools
import re
import shlex
import shutil
import string
from pathlib import Path

import pytest
from click.testing import CliRunner

from c2c_fast.cli.commands import c2c as command

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
OUTPUT_FLAGS = ("-o", "--plot", "--report")
EXAMPLE = re.compile(r"```(python|sh)\n(.*?)```", re.S)


def text(name):
    return PAGES[name].read_text(encoding="utf-8")


def run_commands(script):
    """Run a page's `c2c` commands, with the variables that it sets."""
    variables = {}
    for line in filter(None, script.replace("\\\n", "").splitlines()):
        words = shlex.split(string.Template(line).safe_substitute(variables), comments=True)
        if "=" in words[0]:
            variables.update([words[0].split("=", 1)])
        elif words[0] == "c2c":
            result = CliRunner().invoke(command, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
            outputs = (name for flag, name in itertools.pairwise(words) if flag in OUTPUT_FLAGS)
            assert [name for name in outputs if not Path(name).exists()] == []


@pytest.mark.parametrize("name", [n for n in PAGES if EXAMPLE.search(text(n)) and n != "spark.md"])
def test_examples(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    variables = {}
    for language, code in EXAMPLE.findall(text(name)):
        if language == "sh":
            run_commands(code)
        else:
            exec(compile(code, name, "exec"), variables)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")
    ):
        target = PAGES[name].parent / (path or name)
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def test_the_readmes_table_is_what_its_example_gives():
    exec(dict(EXAMPLE.findall(text("README.md")))["python"], variables := {})
    rows = variables["table"].select("g_new_c2c", "title_c2c", "estimate", "low", "high").rows()
    lines = {"| {} | {} | {:,.0f} | {:,.0f} | {:,.0f} |".format(*row) for row in rows}
    assert len(lines & set(text("README.md").splitlines())) == 4

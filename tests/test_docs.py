"""The examples in the README and the docs run, and the docs name everything that is public."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import c2c_fast as c2c
from c2c_fast.cli.commands import c2c as command

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[name].read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize("name", [n for n in PAGES if blocks(n, "python") and n != "spark.md"])
def test_python_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(name, "python")), name, "exec"), {})


def test_command_line_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    assignment, *lines = filter(None, blocks("cli.md", "sh")[0].splitlines())
    for line in lines:
        arguments = shlex.split(line.replace("$SURVEY", assignment.split('"')[1]))[1:]
        result = CliRunner().invoke(command, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output


def test_the_tutorials_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("tutorial.md", "python")[0].replace("waves()", "waves(500)"), {})
    arguments = shlex.split(blocks("tutorial.md", "sh")[0].replace("\\\n", ""))[1:]
    assert CliRunner().invoke(command, arguments, catch_exceptions=False).exit_code == 0
    assert {"series.xlsx", "breaks.svg"} < {path.name for path in tmp_path.iterdir()}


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


def test_the_reference_has_every_public_name():
    reference = PAGES["reference.md"].read_text(encoding="utf-8")
    assert [name for name in c2c.__all__ if f"`{name}`" not in reference] == []
    assert all(hasattr(c2c, name) for name in c2c.__all__)

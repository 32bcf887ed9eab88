"""The reference has every public name, with its parameters, its result and an example that runs."""

import doctest
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import c2c_fast as c2c

API = (Path(__file__).parents[1] / "docs/api.rst").read_text()
ENTRIES = re.findall(r"auto(?:class|function):: ([\w.]+)(\(\))?\n(?: +:members: (.*))?", API)
NAMES = [
    own
    for name, _, members in ENTRIES
    for own in (name, *(f"{name}.{member}" for member in re.findall(r"\w+", members)))
    if ".spark." not in own  # Those run with the tests of Spark.
]
MADE_FOR_USERS = [name for name, parentheses, _ in ENTRIES if parentheses]


def test_every_public_name_is_listed():
    public = {*c2c.__all__, *c2c.datasets.__all__} - {"__version__", "datasets"}
    assert public - set(re.findall(r"\w+", API)) == set()
    assert all(hasattr(c2c, name) for name in c2c.__all__)


@pytest.mark.parametrize("name", [own for own in NAMES if callable(pkgutil.resolve_name(own))])
def test_a_docstring_is_whole_and_its_example_runs(name, tmp_path, monkeypatch):
    own = pkgutil.resolve_name(name)
    text, signature = inspect.getdoc(own), inspect.signature(own)
    sections = dict(re.findall(r"^(\w+)\n-+\n(.*?)(?=\n\n\w+\n-+\n|\Z)", text, re.M | re.S))
    if name not in MADE_FOR_USERS:
        headings = " ".join(re.findall(r"^\S.*", sections.get("Parameters", ""), re.M))
        assert set(re.findall(r"\w+", headings)) == set(signature.parameters) - {"self"}
    assert ("Returns" in sections) == (signature.return_annotation is not None)
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(sections["Examples"], {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert not failed
    assert attempted > 1

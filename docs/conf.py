"""The settings of `make docs`. The README is the front page, and its tables are the menu."""

import re

from c2c_fast import __version__

project, release = "c2c_fast", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst", "data/**.md"]
default_role = "code"
myst_heading_anchors = 3
autodoc_mock_imports = ["pyspark"]
autodoc_typehints, autodoc_member_order = "none", "bysource"
napoleon_use_param = napoleon_use_rtype = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"
html_theme, html_title = "furo", f"c2c_fast {release}"
html_show_copyright = html_copy_source = False


def _add_menu(app, name, source):
    if name != root_doc:
        return
    for heading, table in re.findall(r"^\| (\w+) \|.*\n((?:\|.*\n)+)", source[0], re.M):
        if pages := re.findall(r"^\| \[(.*?)\]\((.*?)\.\w+\)", table, re.M):
            entries = "\n".join(f"{title} <{page}>" for title, page in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {heading}\n\n{entries}\n```\n"


def setup(app):
    """Hook into Sphinx."""
    app.connect("source-read", _add_menu)

"""Check what a user's type checker sees: eager in gives eager out, and lazy gives lazy."""

import sys
import tempfile
from pathlib import Path

from mypy import api

PROGRAM = """
from typing import assert_type
import polars as pl
import c2c_fast as c2c

def use(model: c2c.Model, eager: pl.DataFrame, lazy: pl.LazyFrame) -> None:
    assert_type(model.predict({"code": ["A"]}), pl.DataFrame)
"""
CALLS = [f"model.{verb}({{}})" for verb in ("expand", "predict", "draw", "totals", "explain")]
CALLS += ["c2c.prune({})", "c2c.cross({})", "c2c.harmonize({})", "c2c.with_skills({}, eager)"]


if __name__ == "__main__":
    lines = (
        f"    assert_type({call.format(rows)}, pl.{kind})\n"
        for call in CALLS
        for rows, kind in (("eager", "DataFrame"), ("lazy", "LazyFrame"))
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "program.py")).write_text(PROGRAM + "".join(lines))
        report, errors, status = api.run([str(path)])
    print(report, errors, end="")
    sys.exit(status)

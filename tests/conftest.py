from pathlib import Path

import numpy as np
import polars as pl
import pytest

import c2c_fast as c2c


@pytest.fixture(scope="session")
def reference():
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def trans():
    return c2c.Crosswalk(c2c.datasets.trans())


@pytest.fixture(scope="session")
def small():
    """A splits into x and y, and B becomes z."""
    return c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})


@pytest.fixture(scope="session")
def small_model(small):
    return c2c.Recoder(crosswalk=small, methods=[]).fit({"code": list("xxxyz")})


@pytest.fixture
def small_blocks(monkeypatch):
    """Make even a small table go through many blocks and threads."""
    monkeypatch.setattr("c2c_fast.apply.blocks.PAIRS_PER_BLOCK", 64)
    monkeypatch.setattr("c2c_fast.apply.run.ROWS_PER_PART", 50)


@pytest.fixture(scope="session")
def two_classes():
    """Rows whose number `u` tells x from y fairly well."""
    random = np.random.default_rng(0)
    is_y = random.random(400) < 0.4
    return pl.DataFrame(
        {
            "code": np.where(is_y, "y", "x"),
            "u": random.normal(2.0 * is_y),
            "v": random.normal(size=400),
        }
    )

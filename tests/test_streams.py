"""Lazy and foreign tables, and unusual processes."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated import EVIDENCE, make_study

import c2c_fast as c2c

CROSSWALK, TRAIN, ROWS = make_study(n_rows=6000)


@pytest.fixture(scope="module")
def model():
    return c2c.Recoder(crosswalk=CROSSWALK, methods="lda", **EVIDENCE).fit(TRAIN)


@pytest.mark.parametrize(
    "query",
    [
        lambda f: f,
        lambda f: f.head(7),
        lambda f: f.slice(1500, 9),
        lambda f: f.tail(5),
        lambda f: f.select(pl.len()),
        lambda f: f.select("wei_lda_c2c", "id"),
        lambda f: f.filter(pl.col("wei_lda_c2c") > 0.5).select("id").head(20),
        lambda f: f.head(20).filter(pl.col("wei_lda_c2c") > 0.5),
        lambda f: f.select("id").join(f.select("id", "rep_c2c"), "id", maintain_order="left_right"),
    ],
)
@pytest.mark.usefixtures("small_blocks")
def test_queries_on_a_lazy_result(model, query):
    assert_frame_equal(query(model.expand(ROWS.lazy())).collect(), query(model.expand(ROWS)))


@pytest.mark.parametrize("verb", ["predict", "draw", "totals", "explain"])
@pytest.mark.usefixtures("small_blocks")
def test_every_verb_streams(model, verb, tmp_path):
    getattr(model, verb)(ROWS.lazy()).sink_parquet(tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), getattr(model, verb)(ROWS))


def test_columns_are_checked_at_the_call(model):
    with pytest.raises(c2c.InputError, match="no column 'u'"):
        model.predict(ROWS.lazy().drop("u"))
    assert model.predict(ROWS.lazy().drop("u"), "freq").collect().height == ROWS.height


@pytest.mark.usefixtures("small_blocks")
def test_a_lazy_run_warns_once(model):
    result = model.predict(ROWS.lazy().with_columns(pl.col("code").replace("G1", "Q")))
    with pytest.warns(c2c.UnmatchedWarning, match=r"(?s)some rows.*'Q'") as caught:
        assert result.collect().height == ROWS.height
    assert len(caught) == 1


@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, lambda f: duckdb.from_arrow(f.to_arrow())],
)
def test_foreign_tables(model, convert):
    fitted = c2c.Recoder(crosswalk=CROSSWALK, methods="lda", **EVIDENCE).fit(convert(TRAIN))
    assert_frame_equal(fitted.predict(convert(ROWS)), model.predict(ROWS))


def test_an_expansion_that_cannot_fit_is_refused_first(monkeypatch):
    monkeypatch.setattr("c2c_fast.parallel.memory.available_bytes", lambda: 1 << 30)
    model = c2c.Recoder(None, methods=[]).fit({"code": range(1000)})
    with pytest.raises(c2c.LimitError, match=r"100,000,000 rows.*LazyFrame"):
        model.expand({"id": range(100_000)})


def test_a_spawned_process(model):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(model.predict, ROWS).result().equals(model.predict(ROWS))


def test_kernels_compile_where_no_cache_can_be_written():
    # Root can write anywhere, so leave Numba only a locator that never applies.
    fit = "c2c_fast.Recoder(None).fit({'code': [1, 2, 2]})"
    code = f"import c2c_fast; print({fit}.predict({{'a': [0]}}).row(0)[1])"
    environment = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("2\n", "")


def test_a_process_ends_with_streams_left_unfinished():
    code = """
import polars as pl, c2c_fast as c2c
from c2c_fast.parallel.streams import stream
rows = pl.LazyFrame({"id": pl.int_range(10**6, eager=True)})
model = c2c.Recoder(None, methods=[]).fit({"code": [1, 2]})
next(left := stream(rows, 1000))
print(model.predict(model.predict(rows).select("id")).head(3).collect().height)"""
    environment = {**os.environ, "POLARS_MAX_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "3\n", "")

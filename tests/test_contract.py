"""What every registered method promises. A new method inherits all of it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import EVIDENCE, make_study, shares
from sklearn.linear_model import LogisticRegression

import c2c_fast as c2c
from c2c_fast.methods.registry import METHODS

CROSSWALK, TRAIN, ROWS = make_study()
ALL = {
    **METHODS,
    "rf": c2c.RandomForest(n_trees=5),
    "mean": c2c.Ensemble(["lda", "cosine"], weights=[2, 1]),
    "vote": c2c.Ensemble(["lda", "nb"], how="majority"),
    "own": LogisticRegression(solver="newton-cholesky", tol=1e-12),
}


def fit(method, train=TRAIN):
    return c2c.Recoder(crosswalk=CROSSWALK, methods={"m": ALL[method]}, **EVIDENCE).fit(train, ROWS)


@pytest.fixture(scope="module", params=ALL)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def model(method):
    return fit(method)


def test_every_row_gets_a_distribution(model):
    pairs = model.expand(ROWS)
    totals = pairs.group_by("id", maintain_order=True).agg(pl.col("wei_m_c2c").sum())
    assert totals["id"].equals(ROWS["id"])
    assert pairs["wei_m_c2c"].is_between(0, 1).all(ignore_nulls=False)
    assert_allclose(totals["wei_m_c2c"], 1, rtol=0, atol=1e-12)


def test_the_order_of_rows_changes_nothing(model):
    reverse = model.predict(ROWS.reverse()).reverse()
    assert_frame_equal(reverse, model.predict(ROWS), rel_tol=1e-12)


def test_the_order_of_training_rows_changes_nothing(method, model):
    shuffled = fit(method, TRAIN[np.random.default_rng(1).permutation(TRAIN.height)])
    assert_allclose(shares(shuffled, ROWS, "m"), shares(model, ROWS, "m"), atol=1e-9)


def test_batching_changes_nothing(model):
    batches = [model.predict(batch) for batch in ROWS.iter_slices(37)]
    assert_frame_equal(pl.concat(batches), model.predict(ROWS), rel_tol=1e-12)


@pytest.mark.parametrize("n_threads", [1, 4])
def test_threads_and_blocks_change_nothing(method, model, n_threads, request, monkeypatch):
    expected = model.expand(ROWS)
    request.getfixturevalue("small_blocks")
    monkeypatch.setattr(pl, "thread_pool_size", lambda: n_threads)
    assert_frame_equal(fit(method).expand(ROWS), expected, rel_tol=1e-12)


def test_the_scale_of_weights_changes_nothing(method, model):
    scaled = fit(method, TRAIN.with_columns(pl.col("w") * 12345.6))
    assert_allclose(shares(scaled, ROWS, "m"), shares(model, ROWS, "m"), atol=1e-9)


def test_fitting_in_parts_changes_nothing(method, model):
    from c2c_fast.fit.plan import fit_sources
    from c2c_fast.parallel.partitions import InMemory, Source, as_source

    parts = Source(TRAIN.schema, lambda _: InMemory([TRAIN[:0], *TRAIN.iter_slices(130)]))
    recoder = c2c.Recoder(crosswalk=CROSSWALK, methods={"m": ALL[method]}, **EVIDENCE)
    merged = c2c.Model.of(fit_sources(recoder, parts, as_source(ROWS)))
    assert_allclose(shares(merged, ROWS, "m"), shares(model, ROWS, "m"), atol=1e-9)


def test_lazy_equals_eager(method, model):
    lazy = fit(method, TRAIN.lazy()).expand(ROWS.lazy())
    assert_frame_equal(lazy.collect(), model.expand(ROWS), rel_tol=1e-12)


def test_the_verbs_agree(model):
    pairs = model.expand(ROWS)
    best = pairs.group_by("index_c2c", maintain_order=True).agg(pl.col("wei_m_c2c").max())
    assert_allclose(model.predict(ROWS)["confidence_c2c"], best["wei_m_c2c"])
    assert_allclose(model.explain(ROWS)["probability"], pairs["wei_m_c2c"])
    sums = pairs.group_by("flag", "g_new_c2c").agg(
        n_c2c=(pl.col("wei_m_c2c") * pl.col("w")).sum(),
        u=(pl.col("wei_m_c2c") * pl.col("w") * pl.col("u")).sum(),
    )
    assert_frame_equal(model.totals(ROWS, by="flag", values="u"), sums, check_row_order=False)


def test_no_rows_give_an_empty_result(model):
    for verb in (model.expand, model.predict, model.draw, model.explain, model.totals):
        assert_frame_equal(verb(ROWS.clear()), verb(ROWS).clear())


def test_a_copy_predicts_the_same(method, model, tmp_path):
    copies = [pickle.loads(pickle.dumps(model))]
    if method != "own":
        model.save(tmp_path / "model.c2c")
        copies.append(c2c.load(tmp_path / "model.c2c"))
    for copy in copies:
        assert copy.expand(ROWS).equals(model.expand(ROWS))
        assert copy.predict(ROWS).equals(model.predict(ROWS))


def test_eight_threads_share_a_model(model):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.expand, [ROWS] * 8))
    assert all(result.equals(model.expand(ROWS)) for result in results)


@pytest.mark.filterwarnings("ignore:::sklearn")
@pytest.mark.parametrize("n_rows", [1, 12])
def test_scant_and_empty_evidence_still_gives_distributions(method, n_rows):
    blank = TRAIN.with_columns(
        pl.col("u", "flag", "place", "skills", "sector").filter(False).first()
    )
    for train in (TRAIN, blank):
        assert_allclose(shares(fit(method, train.head(n_rows)), ROWS, "m").sum(), ROWS.height)

"""Seeded random studies, with weights and missing values, against the plain implementations."""

import functools

import dense
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import make_study, shares

import c2c_fast as c2c
from c2c_fast.methods.centroid import DISTANCES

NUMERIC = {"features": ["u", "v", "flag"]}
MIXED = {"features": ["u", "v", "flag", "place"]}
CASES = {
    "freq": (dense.freq, {}),
    "lda": (functools.partial(dense.lda, **NUMERIC), NUMERIC),
    "nb": (functools.partial(dense.nb, **MIXED), MIXED),
    "knn": (functools.partial(dense.knn, **NUMERIC), NUMERIC),
    "skill_knn": (dense.skill_knn, {"skills": "skills", "sector": "sector"}),
    **{d: (functools.partial(dense.centroid, distance=d), {"skills": "skills"}) for d in DISTANCES},
}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("method", CASES)
def test_probabilities_follow_the_formulas(method, seed):
    crosswalk, train, rows = make_study(seed, n_rows=240, missing=0.15)
    rows = rows.head(25).with_columns(pl.col("skills").list.concat(pl.lit(["new", "new"])))
    plain, options = CASES[method]
    model = c2c.Recoder(crosswalk=crosswalk, methods=[method], weight="w", **options).fit(train)
    candidates = {group: codes for group, codes, _ in crosswalk.groups().rows()}
    scaled = train.with_columns(pl.col("w") / pl.col("w").mean()).to_dicts()
    expected = [plain(scaled, candidates[row["code"]], row) for row in rows.to_dicts()]
    assert_allclose(shares(model, rows, method), np.concatenate(expected), atol=1e-9)


def test_knn_shares_places_among_tied_rows():
    crosswalk, train, rows = make_study(3)
    train, rows = (frame.with_columns(pl.col("u").round()) for frame in (train, rows.head(30)))
    features = ["u", "flag"]
    model = c2c.Recoder(crosswalk=crosswalk, methods="knn", features=features, weight="w").fit(
        train
    )
    candidates = {group: codes for group, codes, _ in crosswalk.groups().rows()}
    expected = [
        dense.knn(train.to_dicts(), candidates[r["code"]], r, features) for r in rows.to_dicts()
    ]
    assert_allclose(shares(model, rows, "knn"), np.concatenate(expected), atol=1e-9)


def test_knn_asks_only_a_quarter_of_a_small_group():
    model = c2c.Recoder(None, methods="knn", features="u").fit(
        {"code": list("xxyyyyyyy"), "u": range(9)}
    )
    assert_allclose(shares(model, {"u": [0]}, "knn"), [2 / 3, 1 / 3])

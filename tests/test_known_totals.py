"""Recoded totals that meet published ones."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import make_waves, repeated, shares

import c2c_fast as c2c

CROSSWALK, TRAIN, ROWS = make_waves(3000)
TRAIN, ROWS = (each.with_columns(w=1 + pl.col("wage") / 1000) for each in (TRAIN, ROWS))
TRUE = dict(ROWS.group_by("truth").agg(pl.col("w").sum()).sort("w", descending=True).rows())


def fit(totals, rows=ROWS, **options):
    recoder = c2c.Recoder(crosswalk=CROSSWALK, weight="w", **options)
    return recoder.fit(TRAIN, rows, known_totals=totals)


def totals_of(model, method=None):
    return dict(model.totals(ROWS, method=method).rows())


@pytest.mark.parametrize("features", [[], ["wage", "sex"]])
@pytest.mark.parametrize("n_known", [10, len(TRUE)])
def test_the_totals_are_met_and_no_weight_is_lost(features, n_known, tmp_path):
    known = dict(list(TRUE.items())[:n_known])
    fit(known, ROWS.lazy(), features=features).save(tmp_path / "model")
    found = totals_of(c2c.load(tmp_path / "model"))
    assert {code: found[code] for code in known} == pytest.approx(known, rel=1e-3)
    assert sum(found.values()) == pytest.approx(ROWS["w"].sum())


def test_each_listed_method_meets_them_and_the_baselines_stay():
    code, options = next(iter(TRUE)), {"methods": ["lda", "balanced"], "features": ["wage"]}
    model = fit({code: 100}, **options)
    assert [totals_of(model, name)[code] for name in options["methods"]] == pytest.approx(
        [100, 100], rel=1e-3
    )
    assert totals_of(model, "freq") == pytest.approx(totals_of(fit(None, **options), "freq"))
    assert totals_of(fit({code: 100}, methods=[]))[code] == pytest.approx(100, rel=1e-3)


def test_shares_of_the_whole_and_zero():
    first, second = list(TRUE)[:2]
    found = totals_of(fit({first: 0.02, second: 0}, features=["wage"]))
    assert [found[first], found[second]] == pytest.approx([0.02 * ROWS["w"].sum(), 0], 1e-3, 1e-9)


def test_free_codes_keep_their_proportions():
    recoder = c2c.Recoder(
        crosswalk=c2c.Crosswalk({"old": list("AAA"), "new": list("xyz")}), methods=[]
    )
    model = recoder.fit(repeated(x=6, y=1, z=3), repeated(A=100), known_totals={"x": 20})
    assert_allclose(shares(model, {"code": ["A"]}, "freq"), [0.2, 0.2, 0.6], rtol=1e-4)


def test_explain_shows_the_factor():
    terms = fit({next(iter(TRUE)): 100}, features=["wage"]).explain(ROWS.head(300))
    odds = pl.col("score").exp()
    assert_allclose(
        terms.select(odds / odds.sum().over("index_c2c"))["score"], terms["probability"]
    )
    assert np.ptp(terms["known_totals"].to_numpy()) > 0.1


@pytest.mark.parametrize(
    ("totals", "rows", "named"),
    [
        ({"N01": 1e6}, ROWS, "N01"),
        ({"N01": 5, "zz": 5}, ROWS, "zz"),
        ({"N01": 5}, None, "apply_to"),
    ],
)
def test_totals_that_cannot_be_met_are_refused(totals, rows, named):
    with pytest.raises(c2c.InputError, match=named):
        fit(totals, rows, features=["wage"])

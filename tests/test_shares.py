"""A crosswalk's published shares: amounts, rates and percentages."""

import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import repeated, shares

import c2c_fast as c2c

A = {"code": ["A"]}
WHOLE = [("B", "u", 0.5), ("B", "v", 0.5), ("C", "u", 1.0)]


def crosswalk(*links, **options):
    table = pl.DataFrame(links, {"old": pl.String, "new": pl.String, "s": pl.Float64}, orient="row")
    return c2c.Crosswalk(table, share="s", **options)


def recoded(crosswalk, method="auto"):
    model = c2c.Recoder(crosswalk=crosswalk, methods=method).fit()
    return dict(model.expand(A).select("g_new_c2c", f"wei_{method}_c2c").rows())


@pytest.mark.parametrize("method", ["auto", "share"])
@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ([("x", 2e6), ("y", 30), ("z", 0)], {"x": 2e6 / 2000030, "y": 30 / 2000030, "z": 0}),
        ([("x", 0.2), ("y", 0.05)], {"x": 0.2, "y": 0.05, None: 0.75}),
        ([("x", 0.7), (None, 0.3)], {"x": 0.7, None: 0.3}),
        ([("x", 0.33), ("y", 0.66)], {"x": 1 / 3, "y": 2 / 3}),
        ([("x", 0.25), ("x", 0.25), ("y", 0.5)], {"x": 0.5, "y": 0.5}),
        ([("x", 0.1), ("x", 0.3), ("y", 0.6)], {"x": 0.4, "y": 0.6}),
        ([("x", 0.4), ("x", 0.4), ("y", 0.6)], {"x": 0.4, "y": 0.6}),
    ],
    ids=["amounts", "rest", "nowhere", "rounding", "equal pieces", "pieces", "repeat"],
)
def test_shares_alone_are_the_weights(links, expected, method):
    found = recoded(crosswalk(*(("A", *link) for link in links), *WHOLE), method)
    assert found == pytest.approx(expected, rel=1e-12)


def test_a_rate_rounded_above_one_is_still_a_rate():
    assert recoded(crosswalk(("A", "x", 0.8), ("D", "u", 1.001)))[None] == pytest.approx(0.2)


def test_percentages_are_rates():
    links = [("A", "x", 25), *((old, new, 100 * rate) for old, new, rate in WHOLE)]
    assert recoded(crosswalk(*links)) == pytest.approx({"x": 0.25, None: 0.75})


def test_predict_gives_the_null_code_if_it_is_the_likeliest():
    model = c2c.Recoder(crosswalk=crosswalk(("A", "x", 0.25), *WHOLE)).fit()
    assert model.predict(A).select("g_new_c2c", "confidence_c2c").row(0) == (None, 0.75)
    assert dict(model.totals(A).rows()) == {"x": 0.25, None: 0.75}


def test_rates_that_fit_no_rule_are_refused_until_their_kind_is_given():
    twice = [("A", "x", 1), ("A", "y", 1), *WHOLE, ("D", "u", 1)]
    with pytest.raises(c2c.InputError, match="A: 2"):
        crosswalk(*twice)
    assert recoded(crosswalk(*twice, share_kind="amounts")) == {"x": 0.5, "y": 0.5}
    low = [("A", "x", 0.1), ("A", "y", 0.3)]
    with pytest.raises(c2c.InputError, match="share_kind"):
        crosswalk(*low)
    assert recoded(crosswalk(*low, share_kind="old"))[None] == pytest.approx(0.6)


def test_the_new_codes_rates_are_turned_round():
    rates = crosswalk(("A", "x", 1), ("A", "y", 0.2), ("B", "y", 0.8))
    model = c2c.Recoder(crosswalk=rates).fit(repeated(x=1000, y=5000))
    assert rates.share_kind == "new"
    assert_allclose(shares(model, A, "auto"), [0.5, 0.5], atol=0.02)


def test_one_odd_code_does_not_stop_the_turning():
    rates = crosswalk(("A", "x", 1), ("B", "x", 0.5), ("B", "y", 0.5), ("C", "z", 0))
    model = c2c.Recoder(crosswalk=rates, direction="forward").fit(repeated(A=100, B=10_000))
    assert shares(model, {"code": ["x"]}, "auto")[0] == pytest.approx(0.02, abs=0.002)


def test_then_keeps_what_leads_nowhere():
    first = crosswalk(("A", "m", 0.5), ("A", "n", 0.3), ("A", None, 0.2))
    later = crosswalk(("m", "x", 1), ("n", "x", 0.25), ("n", "y", 0.25))
    assert recoded(first.then(later)) == pytest.approx({"x": 0.575, "y": 0.075, None: 0.35})
    with pytest.raises(c2c.InputError, match="do not multiply"):
        first.then(crosswalk(("m", "x", 0.5), ("n", "x", 0.5), share_kind="new"))


def test_coarsen_averages_rates_and_adds_amounts():
    links = [("A1", "x1", 0.2), ("A2", "x2", 0.2), ("A2", "y1", 0.4)]
    rates, amounts = (crosswalk(*links, share_kind=kind).coarsen(1) for kind in ("old", "amounts"))
    assert recoded(rates) == pytest.approx({"x": 0.2, "y": 0.2, None: 0.6})
    assert recoded(amounts) == pytest.approx({"x": 0.5, "y": 0.5})

"""`auto`'s prior, from every form in which counts arrive."""

import math
import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import judged, make_waves, repeated, shares

import c2c_fast as c2c

CROSSWALK, TRAIN, ROWS = make_waves()
GROUPS = ROWS.select(pl.col("code").unique().sort())
OVERLAP = c2c.Crosswalk({"old": list("AAB"), "new": list("xyy")})
A = {"code": ["A"]}


def fit(train=TRAIN, rows=ROWS, counts=None, **options):
    return c2c.Recoder(crosswalk=CROSSWALK, **options).fit(train, rows, counts)


def sums(rows, *by, unit=1.0):
    return rows.group_by("code", *by).agg(n=pl.len() * unit)


def test_both_waves_bring_the_totals_nearer_than_one():
    both, one = fit(), fit(rows=None)
    assert judged(both, ROWS)["totals_error"] < 0.8 * judged(one, ROWS)["totals_error"]
    assert "10,000 training rows and 10,000 rows to be recoded" in both.notes[-1]
    assert "apply_to" in one.notes[0]


def test_rows_counts_and_sums_agree():
    expected = judged(fit(), ROWS)["totals_error"]
    for model in (
        fit(None, counts=sums(TRAIN)),
        fit(sums(TRAIN), sums(ROWS), weight="n"),
        fit(sums(TRAIN, "sex", unit=0.37), sums(ROWS, "sex", unit=0.37), weight="n"),
    ):
        assert judged(model, ROWS.with_columns(n=1))["totals_error"] == pytest.approx(
            expected, 0.15
        )


def test_neither_the_scale_of_weights_nor_the_order_of_rows_matters():
    weight = np.random.default_rng(0).lognormal(0, 0.5, TRAIN.height)
    train, rows = TRAIN.with_columns(w=weight), ROWS.with_columns(w=weight)
    scaled = train.with_columns(pl.col("w") * 1e4), rows.with_columns(pl.col("w") / 7)
    other = fit(*(each.reverse().lazy() for each in scaled), weight="w")
    assert_allclose(*(shares(m, GROUPS, "auto") for m in (other, fit(train, rows, weight="w"))))


def test_a_table_of_sums_keeps_its_small_codes_small():
    same = [f"{n:03}" for n in range(50)]
    crosswalk = c2c.Crosswalk({"old": ["A", "A", *same], "new": ["x", "y", *same]})
    old = pl.DataFrame({"year": 1, "code": ["A", *same], "n": [1e5] + [2e5] * 50})
    new = pl.DataFrame({"year": 2, "code": ["x", "y", *same], "n": [98e3, 2e3] + [2e5] * 50})
    model = c2c.Recoder(crosswalk=crosswalk, weight="n").fit(new, old)
    series = c2c.harmonize(pl.concat([old, new]), crosswalks={2: crosswalk}, weight="n")
    for found in (shares(model, A, "auto"), series.filter(code="A")["wei_auto_c2c"]):
        assert_allclose(found, [0.98, 0.02], atol=5e-4)
    assert "table of sums" in model.notes[-1]


def test_counts_need_not_sum_to_one():
    model = c2c.Recoder(crosswalk=c2c.Crosswalk({"old": list("AA"), "new": list("xy")}))
    found = shares(model.fit(counts={"x": 0.1, "y": 0.92}), A, "auto")
    assert found[0] == pytest.approx(0.098, abs=1e-3)


def test_dual_coded_rows_add_to_a_wave():
    def error(n_dual):
        place = pl.int_range(pl.len())
        train = TRAIN.with_columns(pl.when(place < n_dual).then("old"), new="code")
        rows = ROWS.rename({"code": "old"})
        model = c2c.Recoder("old", "new", CROSSWALK, features=["wage"]).fit(train, rows)
        return judged(model, rows)["log_loss"], judged(model, rows, "freq")["log_loss"]

    (none, freq), (few, few_freq), (many, _), (most, _) = map(error, (0, 100, 3000, 9000))
    assert few < none + 0.002
    assert max(many, most) < none - 0.005
    assert few_freq == pytest.approx(freq, abs=0.01)


def drift_in(model):
    return int(re.search(r"drifts by about (\d+)%", " ".join(model.notes))[1]) / 100


def test_drift_is_measured():
    codes = [f"{n:03}" for n in range(300)]
    crosswalk, random = c2c.Crosswalk({"old": codes, "new": codes}), np.random.default_rng(0)

    def found(spread):
        means = 300, 300 * random.lognormal(0, spread, 300)
        waves = ({"code": np.repeat(codes, random.poisson(mean, 300))} for mean in means)
        return drift_in(c2c.Recoder(crosswalk=crosswalk).fit(*waves))

    assert found(0) < 0.05
    assert found(0.1) == pytest.approx(0.1, abs=0.05)
    assert found(0.4) == pytest.approx(0.4, abs=0.08)


def test_few_codes_cannot_show_drift_and_the_user_can_state_it():
    region = repeated(A=500, B=9500)

    def model(drift, rows=region):
        recoder = c2c.Recoder(crosswalk=OVERLAP, methods=[c2c.Auto(drift=drift)])
        return recoder.fit(repeated(x=1000, y=9000), rows)

    assert "was assumed" in model(None).notes[0]
    tight, loose = (shares(model(drift), A, "auto")[0] for drift in (0.01, 3))
    assert tight > loose + 0.2
    assert_allclose(shares(model(math.inf), A, "auto"), shares(model(None, None), A, "auto"))
    with pytest.raises(c2c.InputError, match="drift"):
        c2c.Auto(drift=-1)


def test_a_hundred_rows_show_what_the_totals_force():
    model = c2c.Recoder(crosswalk=OVERLAP).fit(repeated(x=9, y=91), repeated(A=10, B=90))
    assert 0.7 < shares(model, A, "auto")[0] < 1


def test_confidence_allows_for_codes_that_a_group_has_not_shown(tmp_path):
    random = np.random.default_rng(0)

    def rows(groups):
        return pl.DataFrame(
            {"old": groups, "new": 2 * groups + random.integers(2, size=len(groups))}
        )

    train = rows(np.r_[0:200, np.repeat(np.r_[200:220], 20)])
    c2c.Recoder("old", "new").fit(train).save(tmp_path / "model")
    model, test = c2c.load(tmp_path / "model"), rows(np.r_[0:200])
    assert model.predict(test)["confidence_c2c"].mean() == pytest.approx(0.5, abs=0.1)
    assert (model.predict(test, "freq")["confidence_c2c"] == 1).all()
    assert (model.expand(test)["wei_auto_c2c"] == 1).all()


def test_a_fit_without_rows_names_naive():
    with pytest.raises(c2c.InputError, match="naive"):
        c2c.Recoder(crosswalk=OVERLAP).fit()


@pytest.mark.parametrize("is_in_wave", [False, True])
def test_dual_coded_rows_may_be_chosen_by_group(is_in_wave):
    crosswalk = c2c.Crosswalk({"old": list("AABB"), "new": list("xyyz")})
    wave = repeated(y=2000, z=6000) if is_in_wave else repeated(x=1000, y=3000, z=6000)
    dual = pl.DataFrame({"old": "A", "new": ["x", "y"] * (1000 if is_in_wave else 5000)})
    train = pl.concat([dual, pl.DataFrame({"new": wave["code"]})], how="diagonal")
    rows = {"old": repeated(A=2000, B=8000)["code"]}
    model = c2c.Recoder("old", "new", crosswalk).fit(train, rows)
    assert shares(model, {"old": ["B"]}, "auto")[0] == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    "cells",
    [
        [[1e5], [2e5], [3e5], [4e5]],
        [[0.05], [0.1], [0.15], [0.7]],
        [[1e6], [0.0], [0.0], [0.0]],
        [[61e3, 0.0], [50e3, 42e3], [64e3, 80e3], [70e3, 60e3]],
        [[1e-300], [1e200], [2e200], [1e200]],
    ],
    ids=["round", "round shares", "one code", "empty cell", "extreme"],
)
def test_small_tables_are_taken_at_their_word(cells):
    crosswalk, totals = c2c.Crosswalk({"old": list("AAAA"), "new": list("wxyz")}), np.sum(cells, 1)
    table = pl.DataFrame({"code": list("wxyz"), "n": cells}).explode("n")
    by_counts = c2c.Recoder(crosswalk=crosswalk).fit(counts=dict(zip("wxyz", totals, strict=True)))
    by_weight = c2c.Recoder(crosswalk=crosswalk, weight="n").fit(table)
    for model in (by_counts, by_weight):
        assert_allclose(shares(model, A, "auto"), totals / totals.sum(), atol=0.005)


def test_great_drift_does_not_flatten_a_split():
    old = [f"{n:02}" for n in range(60)]
    new = [code + end for code in old for end in "xy"]
    sizes = np.random.default_rng(0).lognormal(5, 2, 60).astype(int)
    model = c2c.Recoder(crosswalk=c2c.Crosswalk({"old": np.repeat(old, 2), "new": new})).fit(
        {"code": np.repeat(new, [900, 100] * 60)}, {"code": np.repeat(old, sizes)}
    )
    assert shares(model, {"code": old}, "auto")[::2].min() > 0.87
    assert drift_in(model) > 1


def test_a_wave_may_have_whole_groups_dual_coded():
    crosswalk = c2c.Crosswalk({"old": list("AABBC"), "new": list("xyyzu")})
    dual = pl.DataFrame({"old": "A", "new": ["x", "y"] * 2000})
    others = pl.DataFrame({"new": repeated(y=1000, z=3000, u=2000)["code"]})
    rows = {"old": repeated(A=4000, B=4000, C=2000)["code"]}
    model = c2c.Recoder("old", "new", crosswalk).fit(
        pl.concat([dual, others], how="diagonal"), rows
    )
    assert shares(model, {"old": ["B"]}, "auto")[0] == pytest.approx(0.25, abs=0.01)
    assert int(re.search(r"about (\d+)%", " ".join(model.notes))[1]) < 15


def test_a_ragged_table_is_told_from_a_survey():
    cells = np.random.default_rng(0).integers(1, 9, TRAIN.height)
    ragged = TRAIN.with_columns(
        cell=pl.lit(cells) % (1 + pl.col("code").str.slice(1).cast(int) % 5)
    )
    assert "table of sums" in fit(sums(ragged, "cell"), None, weight="n").notes[-1]
    survey = TRAIN.with_columns(n=np.random.default_rng(0).lognormal(0, 1.5, TRAIN.height))
    assert "table of sums" not in fit(survey, None, weight="n").notes[-1]


def test_unequal_weights_are_worth_fewer_rows():
    def share_of_x(weights):
        train = {"code": ["x"] * 40 + ["y"] * 4, "w": weights * 22}
        recoder = c2c.Recoder(crosswalk=c2c.Crosswalk(OVERLAP.pairs[:2]), weight="w")
        return shares(recoder.fit(train), A, "auto")[0]

    assert share_of_x([1, 100]) < share_of_x([1, 1]) - 0.01

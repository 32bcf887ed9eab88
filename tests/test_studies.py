import datetime
import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import EVIDENCE, make_study

import c2c_fast as c2c

OCCUP = c2c.datasets.occup()
LATER = c2c.Crosswalk({"old": list("xyz"), "new": list("PQQ")})
WAVES = pl.DataFrame({"year": [1, 1, 2, 2, 2, 2, 2, 3, 3], "code": list("ABxxxyzPQ")})
SHARES = ["index_c2c", "g_new_c2c", "wei_freq_c2c"]
RULES = ["nonzero", "highest", "highest1", "morethan"]


def assert_everyone_keeps_weight_one(frame, n_persons):
    totals = frame.group_by("index_c2c").agg(pl.col("^wei_.*$").sum()).drop("index_c2c")
    assert totals.height == n_persons
    assert_allclose(totals.to_numpy(), 1, atol=1e-12)


@pytest.mark.filterwarnings("ignore::c2c_fast.UnmatchedWarning")
@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_every_sample_person_keeps_weight_one(trans, direction):
    options = {
        "crosswalks": {2010: trans},
        "direction": direction,
        "methods": "lda",
        "features": "age",
    }
    whole = c2c.harmonize(OCCUP, **options)
    assert_everyone_keeps_weight_one(whole, 69_126)
    for how in RULES:
        pruned = c2c.prune(whole, how)
        assert_everyone_keeps_weight_one(pruned, 69_126)
    assert_frame_equal(c2c.harmonize(OCCUP.lazy(), prune="morethan", **options).collect(), pruned)


def test_probabilities_multiply_across_revisions(small):
    result = c2c.harmonize(WAVES.reverse(), crosswalks={2: small, 3: LATER}, methods=[])
    assert result["index_c2c"].is_sorted()
    assert result.filter(year=1).select("code", "g_new_c2c", "rep_c2c", "wei_freq_c2c").rows() == [
        ("B", "Q", 1, 1),
        ("A", "P", 2, 0.75),
        ("A", "Q", 2, 0.25),
    ]
    forward = c2c.harmonize(WAVES, crosswalks={2: small, 3: LATER}, direction="forward", methods=[])
    assert forward.filter(code="Q").select(SHARES).rows() == [(8, "A", 0.5), (8, "B", 0.5)]


def test_a_dead_end_on_the_way_keeps_its_weight(small):
    later = c2c.Crosswalk({"old": list("xz"), "new": list("PQ")})
    with pytest.warns(c2c.UnmatchedWarning, match="'y'"):
        result = c2c.harmonize(WAVES, crosswalks={2: small, 3: later}, methods=[])
    assert result.filter(code="A").select(SHARES).rows() == [(0, "P", 0.75), (0, None, 0.25)]


def test_training_on_the_nearest_wave_or_on_all(small):
    days = [datetime.date(year, 1, 1) for year in (2020, 2021, 2021, 2022, 2022)]
    data = {"day": days, "code": list("Axyxx")}
    for train, share in (("nearest", 0.5), ("all", 0.75)):
        result = c2c.harmonize(
            data, time="day", crosswalks={"2020-01-15": small}, train=train, methods=[]
        )
        assert result["wei_freq_c2c"][0] == share


class TestPanels:
    DATA = pl.DataFrame(
        {"year": [1, 1, 1, 2, 2, 2, 2], "id": [1, 2, 3, 1, 2, 3, 4], "code": [*"AAAyz", None, "x"]}
    )

    def run(self, small, data=DATA):
        return c2c.harmonize(data, crosswalks={2: small}, methods=[], id="id", panel=True)

    def test_only_an_allowed_link_is_taken(self, small, caplog):
        with caplog.at_level(logging.INFO, "c2c_fast"):
            result = self.run(small)
        assert result.filter(year=1).select(SHARES).rows() == [
            (0, "y", 1),
            (1, "x", 0.5),
            (1, "y", 0.5),
            (2, "x", 0.5),
            (2, "y", 0.5),
        ]
        assert "1 row took the person's own code. For 1 row no link allows it" in caplog.text
        assert_everyone_keeps_weight_one(c2c.prune(result, "highest1"), 7)

    def test_an_id_may_not_repeat_in_a_wave(self, small):
        with pytest.raises(c2c.InputError, match="'id' repeats within a wave"):
            self.run(small, self.DATA.with_columns(id=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crosswalks": None}, "Pass crosswalks"),
        ({"feature": ["u"]}, "Did you mean 'features'"),
        ({"panel": True}, "needs `id`"),
        ({"crosswalks": {9: LATER}}, "nothing to learn"),
        ({"crosswalks": {"soon": LATER}}, "cannot be compared"),
        ({"crosswalks": {2: LATER}}, "At the revision of 2"),
    ],
)
def test_wrong_studies_are_refused(options, message):
    with pytest.raises(c2c.InputError, match=message):
        c2c.harmonize(WAVES, **{"crosswalks": {3: LATER}, **options})


class TestPruning:
    PAIRS = pl.DataFrame(
        {
            "index_c2c": [0, 1, 0, 1, 1],
            "g_new_c2c": list("ycxba"),
            "wei_freq_c2c": [0.25, 0.5, 0.75, 0.5, 0.0],
            "wei_m_c2c": [0.5, 0.0, 0.5, 0.0, 1.0],
        }
    )

    @pytest.mark.parametrize(
        ("how", "kept"),
        [("nonzero", "ycxb"), ("highest", "cxb"), ("highest1", "xb"), ("morethan", "xb")],
    )
    def test_rules_on_rows_in_any_order(self, how, kept):
        pruned = c2c.prune(self.PAIRS, how, "wei_freq_c2c", threshold=0.8)
        assert "".join(pruned["g_new_c2c"]) == kept
        assert_everyone_keeps_weight_one(pruned, 2)
        assert_frame_equal(
            c2c.prune(self.PAIRS.lazy(), how, "wei_freq_c2c", threshold=0.8).collect(), pruned
        )

    def test_stacked_results_are_not_merged(self):
        stacked = pl.concat(self.PAIRS.with_columns(wave=wave) for wave in (1, 2))
        with pytest.raises(c2c.InputError, match="merge different people"):
            c2c.prune(stacked, "highest1")
        assert c2c.prune(stacked, "highest1", by=["wave", "index_c2c"]).height == 4

    @pytest.mark.parametrize("how", RULES)
    def test_expand_prunes_as_it_goes(self, how):
        crosswalk, train, rows = make_study()
        model = c2c.Recoder(crosswalk=crosswalk, methods="knn", **EVIDENCE).fit(train)
        assert_frame_equal(model.expand(rows, prune=how), c2c.prune(model.expand(rows), how))


def test_cross_equals_an_ensemble():
    crosswalk, train, rows = make_study()
    methods = ["lda", "nb", c2c.Ensemble(["lda", "nb"], weights=[3, 1])]
    pairs = c2c.Recoder(crosswalk=crosswalk, methods=methods, **EVIDENCE).fit(train).expand(rows)
    for frame in (pairs, pairs.lazy()):
        crossed = c2c.cross(frame, ["wei_lda_c2c", "nb"], [3, 1]).lazy().collect()
        assert crossed["wei_cross_c2c"].equals(pairs["wei_ensemble_c2c"])


def test_draws_are_unbiased_and_follow_the_id():
    crosswalk, train, rows = make_study()
    model = c2c.Recoder(crosswalk=crosswalk, methods="lda", features="u", id="id").fit(train)
    drawn = pl.concat(model.draw(rows, seed=seed) for seed in range(200))
    assert_allclose(
        drawn["g_new_c2c"].value_counts().sort("g_new_c2c")["count"] / 200,
        model.totals(rows)["n_c2c"],
        atol=0.8,
    )
    reordered = model.draw(rows.reverse().cast({"id": pl.String})).reverse()
    assert reordered["g_new_c2c"].equals(model.draw(rows)["g_new_c2c"])


def test_totals_of_an_aggregated_table():
    sales = c2c.datasets.verticals()
    april, may = sales.partition_by("v_date")
    same = sorted(set(april["vertical"]) & set(may["vertical"]))
    crosswalk = c2c.Crosswalk(
        {
            "old": [*same, "Kids1", "Kids2", "Automotive", "Automotive"],
            "new": [*same, "Kids", "Kids", "Automotive1", "Automotive2"],
        }
    )
    model = c2c.Recoder("vertical", "vertical", crosswalk, methods=[]).fit(may)
    totals = model.totals(april.group_by("vertical").agg(pl.col("sales").sum()), values="sales")
    assert_allclose(totals["sales"], model.totals(april, values="sales")["sales"])
    assert totals["sales"].sum() == pytest.approx(april["sales"].sum())


class TestInference:
    FORMULA = "np.log(salary) ~ age + sex"

    @pytest.fixture(scope="class")
    @classmethod
    def expanded(cls, trans):
        return c2c.harmonize(OCCUP, crosswalks={2010: trans}, methods=[], prune="nonzero")

    def fit(self, frame, weights, **options):
        table = frame.select("salary", "age", "sex").to_pandas()
        return smf.wls(self.FORMULA, table, weights=weights.to_numpy()).fit(**options)

    def test_the_correction_restores_the_original_errors(self, expanded):
        original = self.fit(OCCUP, OCCUP["multiplier"])
        fit = self.fit(expanded, expanded["multiplier"] * expanded["wei_freq_c2c"])
        for size in (OCCUP.height, expanded):
            corrected = c2c.correct_df(fit, size)
            assert_allclose(corrected["estimate"], original.params)
            assert_allclose(corrected["std_error"], original.bse)
            assert_allclose(corrected.select("low", "high"), original.conf_int())

    def test_a_clustered_fit_is_refused(self, expanded):
        rows = expanded.head(2000)
        fit = self.fit(
            rows,
            rows["wei_freq_c2c"],
            cov_type="cluster",
            cov_kwds={"groups": rows["id"].to_numpy()},
        )
        with pytest.raises(c2c.InputError, match="cluster"):
            c2c.correct_df(fit, rows)

    def test_rubins_rules(self):
        fits = [self.fit(part, part["multiplier"]) for part in OCCUP.head(900).iter_slices(300)]
        pooled, estimates = c2c.pool_draws(fits), np.array([fit.params for fit in fits])
        variance = np.mean([fit.bse**2 for fit in fits], axis=0) + 4 / 3 * estimates.var(
            axis=0, ddof=1
        )
        assert_allclose(
            pooled.select("estimate", "std_error"),
            np.column_stack([estimates.mean(axis=0), variance**0.5]),
        )
        assert pooled["df"].max() < 297
        with pytest.raises(c2c.InputError, match="at least two"):
            c2c.pool_draws(fits[:1])


def test_breaks(small):
    data = pl.DataFrame({"year": [1] * 2 + [2] * 4, "code": list("ABxxxz")})
    table = c2c.breaks(c2c.harmonize(data, crosswalks={2: small}, methods=[]))
    assert table.filter(code="x")[:, :6].rows() == [
        ("x", 1, 0, 0.5, 0.75, 0.25),
        ("x", 2, 0.75, 0.75, 0.75, 0.25),
    ]
    assert (
        table.group_by("period").agg(pl.col("before", "after").sum()).drop("period").rows()
        == [(1, 1)] * 2
    )
    assert {row["code"] for row in c2c.plot_breaks(table, top=2).data["values"]} == {
        "x",
        "z",
    }


@pytest.mark.parametrize(
    ("periods", "revision"),
    [
        (pl.Series(["W9", "W10"]), "W10"),
        (pl.Series(["9", "10"]), 10),
        (pl.Series(["2009Q4", "2010Q1"], dtype=pl.Categorical), "2010"),
        (pl.Series(["pre", "post"], dtype=pl.Enum(["pre", "post"])), "post"),
        (
            pl.Series(
                [datetime.datetime(year, 1, 1) for year in (2009, 2010)]
            ).dt.replace_time_zone("Europe/Warsaw"),
            "2010-01-01",
        ),
    ],
)
def test_periods_are_put_in_their_own_order(small, periods, revision):
    result = c2c.harmonize({"year": periods, "code": ["B", "z"]}, crosswalks={revision: small})
    assert result["g_new_c2c"].to_list() == ["z", "z"]


def test_pandas_periods(small):
    data = pd.DataFrame(
        {"year": pd.PeriodIndex(["2009Q4", "2010Q1"], freq="Q"), "code": ["B", "z"]}
    )
    assert c2c.harmonize(data, crosswalks={data["year"][1]: small})["g_new_c2c"].to_list() == [
        "z",
        "z",
    ]


@pytest.mark.parametrize(
    "periods", [["Q4 2009", "Q1 2010"], ["pre", "post"], ["15/12/2009", "01/01/2010"]]
)
def test_periods_of_unclear_order_are_refused(small, periods):
    with pytest.raises(c2c.InputError, match="order of the periods"):
        c2c.harmonize({"year": periods, "code": ["B", "z"]}, crosswalks={periods[1]: small})


def test_a_wave_in_the_wrong_scheme_is_refused(small):
    with pytest.raises(c2c.UnmatchedCodeError, match="rows of 3"):
        c2c.harmonize({"year": [1, 2, 3], "code": list("BzB")}, crosswalks={2: small})


def test_breaks_match_numbers_to_padded_codes():
    crosswalk = c2c.Crosswalk({"old": ["01"], "new": ["01"]})
    rows = c2c.harmonize({"year": [1, 2], "code": [1, 1]}, crosswalks={2: crosswalk})
    with pytest.warns(c2c.C2CWarning, match="No revision was found"):
        table = c2c.breaks(rows)
    assert table.select("code", "before", "after").rows() == [("01", 1, 1)] * 2


def test_pruning_goes_by_one_method_wherever_it_is_asked_for(small, two_classes):
    options = {"methods": ["freq", "lda"], "features": "u"}
    rows = pl.DataFrame({"code": "A", "u": [-2.0, 4.0], "year": 1})
    model = c2c.Recoder(crosswalk=small, **options).fit(two_classes)
    waves = pl.concat([rows, two_classes.drop("v").with_columns(year=2)])
    for pruned in (
        model.expand(rows, prune="highest"),
        c2c.prune(model.expand(rows), "highest"),
        c2c.harmonize(waves, crosswalks={2: small}, prune="highest", **options).head(2),
    ):
        assert pruned["g_new_c2c"].to_list() == ["x", "y"]

"""`harmonize(how=)`, and what is made of its results: breaks, plots and pooled regressions."""

import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from commands import run
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import c2c_fast as c2c

FIRST = c2c.Crosswalk({"old": list("AABB"), "new": list("klmn")})
SECOND = c2c.Crosswalk({"old": list("kllmn"), "new": list("PPQRS")})
CROSSWALKS = {"2010M2": FIRST, "2010M10": SECOND}
PERIODS = ["2009M12", "2010M1", "2010M2", "2010M9", "2010M10", "2010M11"]
PATHS = pl.DataFrame({"0": list("AAABB"), "1": list("kllmn"), "2": list("PPQRS")})


def make_series(n_rows=1500, seed=0):
    """Two periods in each of three schemes. Pay and region go with the last code."""
    random, waves = np.random.default_rng(seed), []
    for at, period in enumerate(PERIODS):
        path = random.choice(5, n_rows, p=[0.2, 0.1, 0.2, 0.2, 0.3])
        kind = np.array([0, 0, 1, 2, 3])[path]
        waves.append(
            PATHS[path].select(
                year=pl.lit(period),
                code=str(at // 2),
                pay=random.normal(10 + 2 * kind),
                region=np.where(random.random(n_rows) < 0.6, kind, random.integers(4, size=n_rows)),
            )
        )
    return pl.concat(waves)


SERIES = make_series()


def harmonize(how, data=SERIES, **options):
    return c2c.harmonize(data, crosswalks=CROSSWALKS, how=how, **options)


@pytest.mark.parametrize("features", [(), "pay"])
def test_every_result_follows_from_the_expanded_rows(features, small_blocks):
    data = SERIES.sample(1200, seed=0, shuffle=True)
    pairs, share = harmonize("expand", data, features=features), pl.col("wei_auto_c2c")
    best = harmonize("predict", data.lazy(), features=features).collect()
    assert_frame_equal(best.select(data.columns), data)
    assert_allclose(
        best["confidence_c2c"],
        pairs.group_by("index_c2c", maintain_order=True).agg(share.max())[:, 1],
    )
    totals = harmonize("totals", data, features=features, values="pay")
    assert totals["year"].unique(maintain_order=True).to_list() == PERIODS
    expected = pairs.group_by("year", "g_new_c2c").agg(n_c2c=share.sum(), pay=share.dot("pay"))
    assert_frame_equal(totals, expected, check_row_order=False)
    drawn = harmonize("draw", data, features=features, imputations=3)
    assert_frame_equal(drawn.filter(imputation_c2c=2).select(data.columns), data)
    assert drawn.join(pairs, ["index_c2c", "g_new_c2c"], "anti").is_empty()
    counts = harmonize("estimate", data, features=features).filter(statistic="count")
    assert_allclose(counts["estimate"], totals["n_c2c"])


def test_a_series_is_each_wave_estimated_alone():
    data = SERIES.filter(pl.col("year").is_in(["2010M9", "2010M10"]))
    old, new = data.partition_by("year")
    table = c2c.harmonize(data, crosswalks={"2010M10": SECOND}, how="estimate", values="pay")
    expected = c2c.Recoder(crosswalk=SECOND, features="pay").fit(new, old).estimate(old, (), "pay")
    assert_frame_equal(table.filter(year="2010M9").select(expected.columns), expected)
    observed = table.filter(year="2010M10", statistic="share")
    assert_allclose(
        observed["se"], np.sqrt(observed["estimate"] * (1 - observed["estimate"]) / 1499)
    )


def test_errors_add_up_across_revisions_and_columns_become_evidence():
    table = harmonize("estimate", by="region", values="pay")
    assert table["in_model"].all()
    own = table.filter(g_new_c2c="Q", region=1)
    assert own.filter(statistic="mean")["estimate"].is_between(11.5, 12.3).all()
    assert own.filter(statistic="share")["estimate"].is_between(0.5, 0.7).all()
    assert own.filter(statistic="share")["revisions_c2c"].to_list() == [2, 2, 1, 1, 0, 0]
    errors = harmonize("estimate", methods=c2c.Auto(drift=0.1))
    by_code = errors.filter(year="2010M1", statistic="share")["se_recoding"]
    assert by_code.min() > 0.005  # R and S are split by the first revision alone.
    assert errors.filter(year="2010M9", statistic="share")["se_recoding"].to_list()[2:] == [0, 0]
    assert (
        errors.filter(year="2010M1", g_new_c2c="Q")["se_recoding"][0]
        > errors.filter(year="2010M9", g_new_c2c="Q")["se_recoding"][0]
    )


def test_a_column_that_the_training_wave_lacks_is_marked():
    data = SERIES.with_columns(pl.when(pl.col("year") != "2010M10").then("pay"))
    table = harmonize("estimate", data.lazy(), values="pay").collect().filter(statistic="mean")
    assert dict(table.select("revisions_c2c", "in_model").rows()) == {2: False, 1: False, 0: True}


def test_a_far_wave_has_its_own_drift():
    far = SERIES.filter(year="2010M9").with_columns(year=pl.lit("2010M3"))
    data = pl.concat([far.filter(pl.col("code") != "m"), SERIES.filter(pl.col("year") > "2010M1")])
    table = c2c.harmonize(data, crosswalks={"2010M10": SECOND}, how="estimate")
    errors = dict(
        table.filter(g_new_c2c="Q", statistic="count").select("year", "se_recoding").rows()
    )
    assert errors["2010M3"] > 1.5 * errors["2010M9"]


def test_persons_with_their_own_code_add_no_error(small):
    data = {"year": [1] * 4 + [2] * 4, "id": [*range(4)] * 2, "code": list("AAABxxyz")}
    options = {"how": "estimate", "id": "id", "panel": True, "census": True}
    table = c2c.harmonize(data, crosswalks={2: small}, **options).filter(year=1, statistic="count")
    assert table.select("estimate", "se").rows() == [(2, 0), (1, 0), (1, 0)]


def test_a_series_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SERIES.write_parquet("waves.parquet")
    for period, crosswalk in CROSSWALKS.items():
        crosswalk.pairs.write_csv(f"{period}.csv")
    named = " ".join(f"--crosswalk {period}={period}.csv" for period in CROSSWALKS)
    run(f"harmonize waves.parquet {named} --as estimate --by region --values pay -o out.parquet")
    assert_frame_equal(
        pl.read_parquet("out.parquet"), harmonize("estimate", by="region", values="pay")
    )


class TestBreaks:
    @pytest.mark.parametrize("how", ["expand", "predict", "estimate"])
    def test_revisions_are_found_and_periods_are_in_true_order(self, how):
        table = c2c.breaks(harmonize(how)).filter(code="S")
        assert table["period"].to_list() == PERIODS
        assert table.filter("is_revision")["period"].to_list() == list(CROSSWALKS)

    @pytest.mark.parametrize("how", ["expand", "estimate"])
    def test_a_jump_at_the_revision_beats_a_larger_one_elsewhere(self, how):
        counts = {1: [500, 400, 50, 50], 2: [600, 300, 50, 50], 3: [600, 300, 90, 10]}
        data = pl.concat(
            pl.DataFrame({"year": year, "code": np.repeat(list("ABCD" if year < 3 else "abcd"), n)})
            for year, n in counts.items()
        )
        crosswalk = c2c.Crosswalk({"old": list("ABCD"), "new": list("abcd")})
        result = c2c.harmonize(data, crosswalks={3: crosswalk}, how=how)
        first = c2c.breaks(result).row(0, named=True)
        assert (first["code"], first["jump_after"]) == ("d", pytest.approx(0.04))
        assert 4 < first["z"] < 0.04 / np.sqrt((0.05 * 0.95 + 0.01 * 0.99) / 1000)
        assert c2c.breaks(result, revisions=[2])["code"][0] in "ab"

    def test_a_rare_code_that_a_wave_happens_to_lack_is_no_break(self, small):
        data = {"year": [1] * 500 + [2] * 501, "code": ["A"] * 500 + ["x"] * 500 + ["z"]}
        assert c2c.breaks(c2c.harmonize(data, crosswalks={2: small}))["z"].max() < 2

    def test_before_does_not_come_from_an_unrelated_code(self):
        crosswalk = c2c.Crosswalk({"old": list("123"), "new": list("213")})
        data = {"year": [1] * 4 + [2] * 4, "code": list("11232213")}
        table = c2c.breaks(c2c.harmonize(data, crosswalks={2: crosswalk})).filter(period=1)
        assert dict(table.select("code", "before").rows()) == {"1": 0, "2": 0, "3": 0.25}

    def test_estimates_keep_their_groups_and_their_own_errors(self):
        means = harmonize("estimate", by="region", values="pay").filter(statistic="mean")
        table = c2c.breaks(means).filter(region=1, code="Q")
        assert table["variable"].unique().to_list() == ["pay"]
        assert table["se"].equals(means.filter(region=1, g_new_c2c="Q")["se"])
        jumps = table["after"].diff().abs() / (table["se"] ** 2 + table["se"].shift() ** 2).sqrt()
        assert table["z"][0] == pytest.approx(jumps.filter(table["is_revision"]).max())

    def test_the_plot_has_a_band_and_the_revisions(self):
        layers = c2c.plot_breaks(c2c.breaks(harmonize("estimate"))).to_dict()["spec"]["layer"]
        assert [layer["mark"]["type"] for layer in layers] == ["area", "line", "rule"]

    def test_codes_stay_text_in_a_plot(self, tmp_path):
        codes = ["</script><b>bold</b>", "a\x0bb"] * 2
        rows = pl.DataFrame({"code": codes, "g_new_c2c": codes, "year": [1, 1, 2, 2]})
        chart, tags = c2c.plot_breaks(c2c.breaks(rows, revisions=2)), []
        chart.save(tmp_path / "plot.html")
        parser = HTMLParser()
        parser.handle_starttag = lambda tag, _: tags.append(tag)
        parser.feed((tmp_path / "plot.html").read_text())
        assert "b" not in tags
        # In a process of its own, since the drawing library aborts on what it cannot take.
        draw = "import sys, vl_convert; print(vl_convert.vegalite_to_svg(sys.stdin.read()))"
        picture = subprocess.check_output(
            [sys.executable, "-c", draw], input=chart.to_json(), text=True
        )
        assert "&lt;/script&gt;&lt;b&gt;bold" in picture
        assert r"a\x0bb" in picture


class TestRegressions:
    ROWS = SERIES.filter(year="2010M9").with_columns(pl.when(pl.col("region") > 0).then("pay"))

    def test_the_correction_leaves_out_rows_with_a_missing_outcome(self):
        model = c2c.Recoder(crosswalk=SECOND).fit(SERIES.filter(year="2010M10"))
        pairs = model.expand(self.ROWS).to_pandas()
        expected = smf.ols("pay ~ region", self.ROWS.to_pandas()).fit().bse

        def fit(table):
            return smf.wls("pay ~ region", table, weights=table["wei_auto_c2c"]).fit()

        for original in (self.ROWS.height, self.ROWS["pay"].count(), pairs, pairs.dropna()):
            assert_allclose(c2c.correct_df(fit(pairs), original)["std_error"], expected)
        for table in (pairs.dropna(), pairs[["pay", "region", "wei_auto_c2c"]]):
            with pytest.raises(c2c.InputError, match="missing outcome"):
                c2c.correct_df(fit(table), self.ROWS.height)

    def fits(self, absent):
        tables = self.ROWS, self.ROWS.filter(pl.col("code") != absent)
        return [smf.ols("pay ~ region + code", own.to_pandas()).fit() for own in tables]

    def test_pooling_takes_the_terms_that_all_fits_have(self):
        pooled = c2c.pool_draws(fits := self.fits("l"))
        assert pooled["term"].to_list() == ["Intercept", "code[T.m]", "code[T.n]", "region"]
        assert pooled["estimate"][1] == pytest.approx(
            np.mean([own.params["code[T.m]"] for own in fits])
        )

    def test_terms_against_different_references_are_not_pooled(self):
        with pytest.warns(c2c.C2CWarning, match="reference level"):
            assert c2c.pool_draws(self.fits("k"))["term"].to_list() == ["region"]

    def test_clustered_fits_keep_their_few_degrees_of_freedom(self):
        table = self.ROWS.drop_nulls().to_pandas()
        options = {"cov_type": "cluster", "cov_kwds": {"groups": table["region"]}, "use_t": True}
        assert c2c.pool_draws([smf.ols("pay ~ code", table).fit(**options)] * 2)["df"].max() <= 2


def test_imputations_are_no_further_observations_and_totals_are_refused():
    once, many = (c2c.breaks(harmonize("draw", imputations=m)) for m in (None, 9))
    assert_allclose(*(own.filter(period=PERIODS[-1])["se"].sort() for own in (many, once)))
    with pytest.raises(c2c.InputError, match="how='estimate'"):
        c2c.breaks(harmonize("totals"))


def test_the_error_in_the_evidence_crosses_revisions():
    table = harmonize("estimate", values="pay", methods=c2c.Auto(drift=0))
    near, far = (
        table.filter(year=own, g_new_c2c="Q", statistic="mean")["se_recoding"][0]
        for own in ("2010M9", "2010M1")
    )
    assert far > near > 0

"""Coarser results, coarser rows, and crosswalks that list only the changes."""

import numpy as np
import polars as pl
import pytest
from commands import run
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import judged, make_waves, repeated, shares

import c2c_fast as c2c

CROSSWALK, TRAIN, ROWS = make_waves(4000)


@pytest.mark.parametrize("features", [(), ["wage", "sex"]])
def test_a_level_adds_up_the_candidates_that_share_their_first_digits(features):
    model = c2c.Recoder(crosswalk=CROSSWALK, features=features).fit(TRAIN, ROWS)
    pairs = (
        model.expand(ROWS)
        .group_by("index_c2c", pl.col("g_new_c2c").str.head(2))
        .agg(pl.col("wage", "truth").first(), p=pl.col("wei_auto_c2c").sum())
    )
    p = pl.col("p")
    expected = (
        pairs.group_by("g_new_c2c")
        .agg(n_c2c=p.sum(), wage=p.dot("wage"), squares=p.dot(p))
        .sort("g_new_c2c")
    )
    assert_frame_equal(model.totals(ROWS, values="wage", level=2), expected.drop("squares"))
    counts = model.estimate(ROWS.lazy(), level=2).collect().filter(statistic="count")
    sampling = (expected["squares"] - expected["n_c2c"] ** 2 / 4000) * 4000 / 3999
    assert_allclose(counts["se"] ** 2 - counts["se_recoding"] ** 2, sampling)
    true = pairs.filter(pl.col("g_new_c2c") == pl.col("truth").str.head(2))["p"]
    report = model.score(ROWS, "truth", level=2).overall.filter(method="auto")
    assert report["log_loss"][0] == pytest.approx(-true.log().mean())


def test_a_split_within_a_level_has_no_error():
    crosswalk = c2c.Crosswalk({"old": list("AAB"), "new": ["01.1", "01.2", "02.1"]})
    model = c2c.Recoder(crosswalk=crosswalk, methods=[]).fit({"code": [1.1, 1.2, 2.1]})
    table = model.estimate({"code": list("AAB")}, level=2, census=True).filter(statistic="count")
    assert table.select("g_new_c2c", "estimate", "se").rows() == [("01", 2, 0), ("02", 1, 0)]
    assert (
        model.score({"code": ["A"], "true": [1.2]}, "true", level=2).overall["accuracy"].min() == 1
    )


class TestParents:
    LINKS = c2c.Crosswalk({"old": ["2411", "2412", "2412", "2511"], "new": list("abcd")})
    TRAIN = repeated(a=600, b=100, c=300, d=1000)

    @pytest.mark.parametrize("method", ["auto", "freq", "balanced"])
    def test_a_coarse_row_mixes_its_children_by_their_sizes(self, method, tmp_path):
        rows = repeated(**{"2411": 540, "2412": 360, "24": 100, "2511": 1000})
        for apply_to in (None, rows):
            recoder = c2c.Recoder(crosswalk=self.LINKS.with_parents(), methods=method)
            recoder.fit(self.TRAIN, apply_to).save(tmp_path / "model")
            model = c2c.load(tmp_path / "model")
            for parent in ("24", "2400", "241", 2410):
                assert_allclose(
                    shares(model, {"code": [parent]}, method), [0.6, 0.1, 0.3], atol=0.01
                )
            assert_allclose(
                shares(model, {"code": ["2"]}, method), [0.3, 0.05, 0.15, 0.5], atol=0.01
            )

    def test_without_it_the_warning_names_it(self):
        model = c2c.Recoder(crosswalk=self.LINKS).fit(self.TRAIN)
        with pytest.warns(c2c.UnmatchedWarning, match=r"2 rows \('24', '2400'\).*with_parents"):
            model.expand({"code": ["24", "2400"]})

    @pytest.mark.parametrize(
        ("codes", "parent", "children"),
        [
            (["11-9013", "11-9111", "11-1011"], "11-9000", 2),
            (["15-1131", "15-1132", "15-1141"], "15-1130", 2),
            (["2011", "2021", "2111"], "2000", 2),
            (["1111", "1211", "2111"], "1000", 2),
            (["01.11", "01.12", "01.21"], "01.1", 2),
            (["2410", "2411", "2412"], "2410", 1),
        ],
    )
    def test_how_parents_are_written(self, codes, parent, children):
        groups = c2c.Crosswalk({"old": codes, "new": list("xyz")}).with_parents().groups()
        assert groups.filter(group=parent)["k"].item() == children

    def test_detailed_rows_keep_their_result_and_coarse_ones_use_their_evidence(self):
        plain, model = (
            c2c.Recoder(crosswalk=own, features=["wage", "sex"]).fit(TRAIN)
            for own in (CROSSWALK, CROSSWALK.with_parents())
        )
        assert_frame_equal(model.expand(ROWS), plain.expand(ROWS))
        coarse = ROWS.with_columns(pl.col("code").str.head(2))
        bare = c2c.Recoder(crosswalk=CROSSWALK.with_parents()).fit(TRAIN)
        assert judged(model, coarse)["log_loss"] < judged(bare, coarse)["log_loss"] - 0.2
        assert bare.estimate(coarse)["se_recoding"].min() > 0
        reports = (
            c2c.Recoder(crosswalk=own).evaluate(TRAIN)
            for own in (CROSSWALK, CROSSWALK.with_parents())
        )
        assert_frame_equal(*(report.groups for report in reports))

    def test_dual_coded_rows_and_published_shares_are_inherited(self):
        dual = {"code": ["2411"] * 30 + ["2412"] * 10, "new": ["a"] * 30 + ["b"] * 10}
        model = c2c.Recoder("code", "new", self.LINKS.with_parents()).fit(dual)
        assert_allclose(shares(model, {"code": ["24"]}, "freq"), [0.75, 0.25, 0])
        rated = c2c.Crosswalk(
            self.LINKS.pairs.with_columns(p=pl.Series([1.0, 0.2, 0.8, 1.0])), share="p"
        )
        model = c2c.Recoder(crosswalk=rated.with_parents()).fit()
        assert_allclose(shares(model, {"code": ["24"]}, "auto"), [0.5, 0.1, 0.4])

    def test_lost_zeros_and_zeros_alone_are_no_parents(self):
        crosswalk = c2c.Crosswalk({"old": ["0011", "1111"], "new": list("ab")}).with_parents()
        model = c2c.Recoder(crosswalk=crosswalk).fit({"code": list("ab")})
        for codes in (["11", "1111", "111"], [11, 1111, 111]):
            assert model.expand({"code": codes})["g_new_c2c"].to_list() == ["a", "b", "b"]
        with pytest.warns(c2c.UnmatchedWarning):
            assert model.expand({"code": ["0", "0000"]})["g_new_c2c"].null_count() == 2

    def test_evidence_counts_where_only_coarse_rows_have_a_choice(self):
        crosswalk = c2c.Crosswalk({"old": ["11", "12"], "new": ["51", "52"]}).with_parents()
        random = np.random.default_rng(0)
        is_first, is_coarse = random.random((2, 4000)) < 0.5
        last = np.where(is_coarse, "0", np.where(is_first, "1", "2"))
        data = pl.DataFrame({"year": [1, 2] * 2000, "last": last, "x": random.normal(4 * is_first)})
        data = data.with_columns(code=pl.Series(["1", "5"] * 2000) + data["last"])
        table = c2c.harmonize(data, crosswalks={2: crosswalk}, how="estimate", values="x")
        assert_allclose(table.filter(statistic="mean")["estimate"], [4, 0] * 2, atol=0.2)
        model = c2c.Recoder(crosswalk=crosswalk, features="x").fit(data.filter(year=2))
        assert shares(model, {"code": ["1"], "x": [4]}, "auto")[0] > 0.95

    def test_a_series_spreads_coarse_rows_on_both_sides(self):
        crosswalk = c2c.Crosswalk({"old": ["11", "12"], "new": ["51", "52"]}).with_parents()
        data = {
            "year": [1] * 5 + [2] * 5,
            "code": ["11"] * 3 + ["12", "1"] + ["51"] * 3 + ["52", "50"],
        }
        table = c2c.harmonize(data, crosswalks={2: crosswalk}, how="estimate").filter(
            statistic="count"
        )
        assert table["g_new_c2c"].to_list() == ["51", "52"] * 2
        assert_allclose(table["estimate"], [3.7, 1.3] * 2, atol=0.05)
        assert table["se_recoding"].min() > 0


class TestChangesOnly:
    LINKS = pl.DataFrame(
        {"old": ["7105", "7230", "7300", "7300"], "new": ["7106", "7201", "7301", "7302"]}
    )
    CHANGES = c2c.Crosswalk(LINKS, unlisted="keep")
    NEW = {"code": ["7001", "7002", "7003", "7004", "7005", "7106", "7201", "7301"], "u": range(8)}
    OLD = pl.DataFrame(
        {"code": ["7001", "7999", "7105", "7201", "7230", "7106", "7300"], "u": range(7)}
    )
    KEPT = ["7001", "7999", "7106", "7201", "7201", "7106", "7301"]

    def test_the_refusal_names_the_option(self):
        with pytest.raises(c2c.UnmatchedCodeError, match="unlisted='keep'"):
            c2c.Recoder(crosswalk=c2c.Crosswalk(self.LINKS)).fit(self.NEW)

    @pytest.mark.parametrize("features", [(), "u"])
    def test_unlisted_codes_stay_even_if_no_fit_has_seen_them(self, features, tmp_path):
        c2c.Recoder(crosswalk=self.CHANGES, features=features).fit(self.NEW, self.OLD).save(
            tmp_path / "m"
        )
        model = c2c.load(tmp_path / "m")
        for rows in (self.OLD, self.OLD.lazy(), self.OLD.cast({"code": int})):
            assert model.predict(rows).lazy().collect()["g_new_c2c"].to_list() == self.KEPT
        counts = model.estimate(self.OLD, level=2, census=True).filter(statistic="count")
        assert counts["estimate"].to_list() == pytest.approx([1, 2, 2, 1, 1])
        assert judged(model, self.OLD.with_columns(truth=pl.Series(self.KEPT)))["accuracy"] == 1
        assert self.CHANGES.check(self.OLD).misses.is_empty()

    def test_unlisted_numbers_get_their_zeros_back(self):
        changes = c2c.Crosswalk({"old": ["0110"], "new": ["0111"]}, unlisted="keep")
        for waves in ([[110, 500, 600], [111, 500]], [[110, 500, 600], ["0111", "0500"]]):
            data = {at: {"code": own} for at, own in enumerate(waves)}
            totals = c2c.harmonize(data, crosswalks={1: changes}, how="totals")
            assert totals["g_new_c2c"].to_list() == ["0111", "0500", "0600", "0111", "0500"]

    def test_a_misspelt_listed_code_is_not_kept(self):
        model = c2c.Recoder(crosswalk=self.CHANGES).fit(self.NEW)
        with pytest.warns(c2c.UnmatchedWarning, match="punctuation"):
            assert model.predict({"code": ["71.05", None, "Total"]})["g_new_c2c"].null_count() == 3

    def test_forward_a_merged_code_may_have_been_there_before(self):
        model = c2c.Recoder(crosswalk=self.CHANGES, direction="forward").fit(self.OLD[:5])
        result = model.expand({"code": ["7201", "7106", "7002"]})
        assert result["g_new_c2c"].to_list() == ["7201", "7230", "7105", "7002"]

    def test_across_two_revisions(self):
        later = c2c.Crosswalk({"old": ["7106", "7001"], "new": ["8106", "8001"]}, unlisted="keep")
        expected = ["8001", "7999", "8106", "7201", "7201", "8106", "7301"]
        last = {"code": ["8001", "8106", "7301"]}
        model = c2c.Recoder(crosswalk=self.CHANGES.then(later)).fit(last)
        assert model.predict(self.OLD)["g_new_c2c"].to_list() == expected
        waves = {1: self.OLD, 2: self.NEW, 3: last}
        series = c2c.harmonize(waves, crosswalks={2: self.CHANGES, 3: later}, how="predict")
        assert series["g_new_c2c"][:7].to_list() == expected

    def test_coarser_levels_need_every_code(self):
        for job in (self.CHANGES.with_parents, lambda: self.CHANGES.coarsen(2)):
            with pytest.raises(c2c.InputError, match="only the changes"):
                job()

    def test_on_the_command_line(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        for name, table in {
            "key": self.LINKS,
            "old": self.OLD,
            "new": pl.DataFrame(self.NEW),
        }.items():
            table.write_csv(f"{name}.csv")
        line = "recode old.csv --train new.csv --crosswalk key.csv --unlisted keep -o out.parquet"
        run(f"{line} --as predict")
        assert pl.read_parquet("out.parquet")["g_new_c2c"].to_list() == self.KEPT
        run(f"{line} --as totals --level 1")
        assert_allclose(pl.read_parquet("out.parquet")["n_c2c"], np.array([7]))

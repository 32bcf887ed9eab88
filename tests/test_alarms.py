"""Gross breaks stop a job, and ordinary batches never do. All warnings are errors here."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import run
from polars.testing import assert_frame_equal
from simulated import EVIDENCE, SURVEY_FEATURES, make_study, make_waves
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import c2c_fast as c2c

CROSSWALK, TRAIN, ROWS = make_study(n_rows=4000)
RESPELT = pl.col("skills").list.eval("x" + pl.element())
BREAKS = {
    "match, and min_match is 0.5": pl.col("code") + "9",
    "0% of the rows have a code": pl.lit(None, pl.String).alias("code"),
    "'v' is on another scale": pl.col("v") * 12,
    "'u' is on another scale": pl.col("u") / 1000,
    "'v' is 0 in 100%": pl.lit(0.0).alias("v"),
    "'skills', 100% of the values": RESPELT,
    "'skills' is empty": pl.col("skills").list.head(0),
}


@pytest.fixture(scope="module")
def model():
    return c2c.Recoder(crosswalk=CROSSWALK, **EVIDENCE).fit(TRAIN, ROWS)


def alarms(model, rows, method=None):
    return model.check(rows, method).filter("alarm")["column"].to_list()


@pytest.mark.parametrize("cause", BREAKS)
@pytest.mark.parametrize("verb", ["expand", "predict", "draw", "totals", "estimate", "explain"])
def test_a_gross_break_is_an_error(model, cause, verb):
    rows = ROWS.with_columns(BREAKS[cause])
    with pytest.raises(c2c.AlarmError, match=rf"(?s){cause}.*force=True"):
        getattr(model, verb)(rows)
    with pytest.raises(c2c.AlarmError, match=cause):
        getattr(model, verb)(rows.lazy()).collect()


@pytest.mark.parametrize("cause", BREAKS)
def test_force_or_a_small_batch_gives_the_rows(model, cause):
    rows = ROWS.with_columns(BREAKS[cause])
    with pytest.warns(c2c.C2CWarning) as caught:
        assert model.predict(rows, force=True).height == rows.height
    assert cause in str(caught.pop(c2c.AlarmWarning).message)
    assert len(alarms(model, rows.head(100))) == 1
    assert alarms(model, rows.head(99)) == []


@pytest.mark.usefixtures("small_blocks")
def test_a_stream_is_judged_as_a_whole(model):
    rows = pl.concat([ROWS.head(300).with_columns(RESPELT), ROWS])
    assert model.predict(rows.lazy()).collect().height == rows.height
    assert_frame_equal(model.check(rows.lazy()), model.check(rows.reverse()))


def test_the_figures_are_those_worked_out_by_hand(model):
    rows = ROWS.with_columns(
        pl.col("code").replace("G1", "Q"), pl.col("place").replace("p0", "far"), pl.col("v") + 9
    )
    with pytest.warns(c2c.UnmatchedWarning):
        best = model.predict(rows)
    table = {(check, name): own for check, name, *own, _, _ in model.check(rows).rows()}
    assert table["matched", "code"] == pytest.approx([1, (rows["code"] != "Q").mean()])
    assert table["missing", "u"] == pytest.approx([ROWS["u"].is_null().mean()] * 2)
    assert table["missing", "sector"][1] == pytest.approx(rows["sector"].is_null().mean())
    assert table["missing", "place"][1] == pytest.approx(rows["place"].is_null().mean())
    assert table["unseen", "place"] == pytest.approx([0, (rows["place"] == "far").mean()])
    assert table["shift", "v"] == pytest.approx([0, 9 / ROWS["v"].std(ddof=0)])
    assert table["fallen_back", None][1] == (best["method_c2c"] == "frequency").mean()
    assert table["confidence", None] == pytest.approx(
        [model.predict(ROWS)["confidence_c2c"].mean(), best["confidence_c2c"].mean()]
    )


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_the_samples_ordinary_batches(trans, direction):
    waves = [c2c.datasets.occup(year) for year in (2006, 2008, 2010, 2012)]
    *others, train, _ = waves if direction == "backward" else waves[::-1]
    recoder = c2c.Recoder("code", "code", trans, direction, features=SURVEY_FEATURES)
    model, rows = recoder.fit(train, others[1]), pl.concat(others)
    batches = [*others, rows.head(3), rows.with_columns(pl.col("salary") * 1.05)]
    batches += [own for key in ("sex", "code", "edu") for own in rows.partition_by(key)]
    batches += [rows.filter(pl.col("age") < 23), rows.filter(pl.col("parttime") < 1)]
    assert not any(alarms(model, own) for own in batches if own.height >= 100)
    for factor in (12, 100, 1 / 12, 1 / 1000):
        assert alarms(model, others[0].with_columns(pl.col("salary") * factor)) == ["salary"]


def test_simulated_months():
    crosswalk, train, rows = make_waves(24_000)
    model = c2c.Recoder(crosswalk=crosswalk, features=["wage", "sex"]).fit(train.drop("old"))
    months = list(rows.iter_slices(1000))
    for number, month in enumerate(months):
        model.predict(month.with_columns(pl.col("wage") * 1.01**number))
        assert alarms(model, month.with_columns(pl.col("wage") * 12)) == ["wage"]


def test_one_occupation_that_earns_far_more_than_all_others():
    code = np.repeat(["x", "y", "z"], [100_000, 100_000, 20])
    wage = np.random.default_rng(0).lognormal(np.where(code == "z", 11, 8), 0.3)
    crosswalk = c2c.Crosswalk({"old": list("AAB"), "new": list("xyz")})
    model = c2c.Recoder(crosswalk=crosswalk, features="wage").fit({"code": code, "wage": wage})
    rich = pl.DataFrame({"code": "B", "wage": np.tile(wage[-20:], 10)})
    assert alarms(model, rich) == []


def test_rows_without_a_code_are_no_mismatch(model):
    rows = ROWS.with_columns(pl.when(pl.col("id") % 4 == 0).then("code"))
    assert alarms(model, rows) == []
    assert alarms(model, rows.with_columns(pl.col("code").fill_null("Q"))) == ["code"]


def test_the_models_own_min_match_counts(tmp_path):
    rows = ROWS.with_columns(pl.col("code").replace("G5", "Q"))
    for least, expected in ((0.9, ["code"]), (0.5, [])):
        c2c.Recoder(crosswalk=CROSSWALK, min_match=least).fit(TRAIN).save(tmp_path / "m")
        assert alarms(c2c.load(tmp_path / "m"), rows) == expected


def test_one_lost_feature_warns(model):
    rows = ROWS.with_columns(pl.col("place") + "x")
    with pytest.warns(c2c.AlarmWarning, match="'place', 100%"):
        model.predict(rows)
    with pytest.warns(c2c.AlarmWarning, match="'place', 100%.*rows to be recoded"):
        c2c.Recoder(crosswalk=CROSSWALK, **EVIDENCE).fit(TRAIN, rows)


def test_auto_expects_the_scale_that_it_was_fitted_for_and_lda_that_of_training():
    rows = ROWS.with_columns(pl.col("v") * 100)
    model = c2c.Recoder(crosswalk=CROSSWALK, methods=["auto", "lda"], **EVIDENCE).fit(TRAIN, rows)
    assert [alarms(model, rows, name) for name in ("auto", "lda", "freq")] == [[], ["v"], []]
    assert [alarms(model, ROWS, name) for name in ("auto", "lda")] == [["v"], []]


def test_labels_that_are_mostly_new_in_any_rows_raise_no_alarm():
    train, rows = (own.with_columns(street=pl.col("id").cast(pl.String)) for own in (TRAIN, ROWS))
    c2c.Recoder(crosswalk=CROSSWALK, features="street").fit(train).predict(rows)


def test_what_only_a_pipeline_reads_is_left_out():
    steps = make_column_transformer((StandardScaler(), ["u"])), LogisticRegression()
    recoder = c2c.Recoder(
        crosswalk=CROSSWALK, methods=make_pipeline(*steps), features=["u", "place"]
    )
    recoder.fit(TRAIN).predict(ROWS.with_columns(pl.col("place") + "x"))


def test_text_in_another_script():
    train, rows = (own.with_columns(job=pl.col("skills").list.join(" ")) for own in (TRAIN, ROWS))
    model = c2c.Recoder(crosswalk=CROSSWALK, text="job").fit(train)
    assert alarms(model, rows) == []
    assert alarms(model, rows.with_columns(job=pl.lit("пекарь"))) == ["job"]


def test_a_saved_model_keeps_its_profile_and_an_older_one_has_alarms_too(model, tmp_path):
    model.save(tmp_path / "model.c2c")
    rows = ROWS.with_columns(pl.col("v") * 12)
    assert_frame_equal(c2c.load(tmp_path / "model.c2c").check(rows), model.check(rows))
    folder = Path(__file__).parent / "models"
    old, rows = c2c.load(folder / "format1.c2c"), pl.read_parquet(folder / "rows.parquet")
    rows = pl.concat([rows] * 10)
    assert alarms(old, rows, "auto") == []
    assert alarms(old, rows.with_columns(RESPELT), "auto") == ["skills"]


@pytest.mark.parametrize("cause", BREAKS)
def test_the_command_exits_3_and_keeps_the_old_output(model, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.c2c")
    ROWS.with_columns(BREAKS[cause]).write_parquet("rows.parquet")
    Path("out.csv").write_text("old")
    result = run("apply model.c2c rows.parquet -o out.csv --json", 3)
    assert cause in result.stderr
    assert sum(own["alarm"] for own in json.loads(result.stdout)["checks"]) == 1
    assert Path("out.csv").read_text() == "old"
    assert cause in run("apply model.c2c rows.parquet -o out.csv --force").stderr
    assert Path("out.csv").read_text() != "old"


@pytest.mark.parametrize("output", ["-o coded/", "-o all.csv", "--as totals -o sums.csv"])
def test_good_months_do_not_hide_a_bad_one(model, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    model.save("m.c2c")
    rows = pl.concat(ROWS.with_columns(month=month) for month in range(12))
    rows.write_parquet("lake", partition_by="month")
    assert json.loads(run(f"apply m.c2c lake {output} --json").stdout)["rows_in"] == rows.height
    ROWS.with_columns(RESPELT, month=5).write_parquet("lake", partition_by="month")
    assert "The rows in 'month=5' are not like" in run(f"apply m.c2c lake {output}", 3).stderr


def test_a_partition_of_unknown_codes_is_no_batch(small_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_model.save("m.c2c")
    pl.DataFrame({"code": list("AABQ") * 150, "n": 1}).write_parquet("lake", partition_by="code")
    assert json.loads(run("apply m.c2c lake -o coded/ --json").stdout)["unmatched"] == 150


def test_confidence_in_the_training_rows_is_not_expected():
    postings = c2c.datasets.postings(600)
    table = c2c.Recoder("group", skills="skills").fit(postings).check(postings)
    assert table.filter(check="confidence")["expected"].to_list() == [None]

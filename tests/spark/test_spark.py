"""Against real PySpark. Run with `make test-spark`, and `make test-lowest` for the oldest."""

import dataclasses
import doctest
import os
import tempfile
import uuid

import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from pyspark.sql import functions
from simulated import EVIDENCE, make_study, shares
from test_docs import EXAMPLE, text

import c2c_fast as c2c
from benches.local_spark import start_spark
from c2c_fast import spark as c2c_spark
from c2c_fast.spark.frames import polars_schema

# PySpark warns of pandas versions and leaves sockets open; neither is ours to mend.
pytestmark = pytest.mark.filterwarnings("default")

FOLDER = tempfile.TemporaryDirectory()
CROSSWALK, TRAIN, ROWS = make_study(n_rows=2000)
METHODS = ["auto", "balanced", "lda", "nb", "tfidf_cosine", c2c.Ensemble(["nb", "jsd"], "majority")]
RECODER = c2c.Recoder(crosswalk=CROSSWALK, methods=METHODS, **EVIDENCE)


@pytest.fixture(scope="module")
def spark():
    """A client of Spark Connect if SPARK_CONNECT is set, or else a cluster of two executors."""
    settings = {
        "spark.executor.memory": "512m",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "200",
    }
    connect = "SPARK_CONNECT" in os.environ
    session = start_spark("local[2]" if connect else "local-cluster[2,1,1024]", settings, connect)
    assert ("connect" in type(session).__module__) == connect
    yield session
    session.stop()


@pytest.fixture(scope="module")
def model():
    return RECODER.fit(TRAIN, ROWS)


def distribute(spark, frame):
    """Spread rows by their code, which leaves some partitions empty."""
    path = f"{FOLDER.name}/{uuid.uuid4()}.parquet"
    frame.write_parquet(path)
    return spark.read.parquet(path).repartition(5, functions.col("code"))


def gathered(df):
    return pl.DataFrame(list(map(tuple, df.collect())), polars_schema(df), orient="row")


def test_a_fit_equals_one_machines(spark, model):
    fitted = c2c_spark.fit(RECODER, distribute(spark, TRAIN), distribute(spark, ROWS))
    for method in model.methods:
        assert_allclose(
            shares(fitted, ROWS, method), shares(model, ROWS, method), rtol=0, atol=1e-9
        )


def test_expand_equals_one_machines(spark, model):
    result = gathered(c2c_spark.apply(model, distribute(spark, ROWS))).sort("id", "g_new_c2c")
    assert (
        result["index_c2c"].n_unique() == result.select("index_c2c", "id").n_unique() == ROWS.height
    )
    assert_frame_equal(
        result.drop("index_c2c"), model.expand(ROWS).drop("index_c2c"), rel_tol=0, abs_tol=1e-9
    )


@pytest.mark.parametrize(("how", "method"), [("predict", "ensemble"), ("draw", "auto")])
def test_choices_equal_one_machines(spark, model, how, method):
    result = c2c_spark.apply(model, distribute(spark, ROWS), how, method=method)
    assert_frame_equal(gathered(result).sort("id"), getattr(model, how)(ROWS, method))


def test_totals_equal_one_machines(spark, model):
    result = c2c_spark.totals(model, distribute(spark, ROWS), by="place", values="u")
    assert_frame_equal(gathered(result), model.totals(ROWS, "place", "u"), check_row_order=False)


def test_the_users_columns_keep_their_types(spark, model):
    odd = [
        "cast(id as decimal(12, 2)) `a.b`",
        "map('k', id) m",
        "struct(id, array(u)) s",
        "timestamp_seconds(id) t",
        "cast(1 as tinyint) b",
    ]
    df = distribute(spark, ROWS).selectExpr("*", *odd)
    result = c2c_spark.apply(model, df, prune="highest1")
    assert result.dtypes[: len(df.columns)] == df.dtypes
    assert (
        result.where("m['k'] = id and s.id = id and `a.b` = id and unix_seconds(t) = id").count()
        == ROWS.height
    )
    assert c2c_spark.apply(model, df.limit(0)).count() == 0


def test_what_spark_cannot_do_is_refused_at_the_call(spark, model):
    df = distribute(spark, ROWS)
    with pytest.raises(c2c.InputError, match="Fit on a sample"):
        c2c_spark.fit(
            c2c.Recoder(crosswalk=CROSSWALK, methods=[c2c.Ensemble(["rf"])], features="u"), df
        )
    with pytest.raises(c2c.InputError, match="needs an id"):
        c2c_spark.apply(model, df.drop("id"), "draw")
    with pytest.raises(c2c.InputError, match="no column 'u'"):
        c2c_spark.apply(model, df.drop("u"))


def test_the_example_in_the_docs(spark, capsys):
    exec(EXAMPLE.search(text("spark.md"))[2], {"spark": spark})
    assert "wei_auto_c2c" in capsys.readouterr().out
    assert doctest.testmod(c2c_spark, extraglobs={"spark": spark}) == (0, 11)


VERBS = [c2c_spark.apply, c2c_spark.totals, c2c_spark.estimate]


@pytest.mark.parametrize("verb", VERBS)
def test_alarms_and_unmatched_rows_reach_the_driver(spark, model, verb):
    rescaled = distribute(spark, ROWS.with_columns(pl.col("u") * 1000))
    with pytest.raises(c2c.AlarmError, match="'u' is on another scale"):
        verb(model, rescaled)
    with pytest.warns(c2c.AlarmWarning):
        verb(model, rescaled, force=True)
    code = pl.when(pl.row_index() < 7).then(pl.format("Q{}", "id")).otherwise("code").alias("code")
    missed = distribute(spark, ROWS.with_columns(code))
    with pytest.warns(c2c.UnmatchedWarning, match=f"7 of {ROWS.height} rows"):
        verb(model, missed)
    with pytest.raises(c2c.UnmatchedCodeError):
        verb(dataclasses.replace(model, unmatched="error"), missed)


def test_errors_from_workers_keep_their_class(spark, model):
    with pytest.raises(c2c.InputError, match="negative"):
        c2c_spark.fit(RECODER, distribute(spark, TRAIN.with_columns(-pl.col("w"))))
    with pytest.raises(c2c.InputError, match="is null in some rows"):
        c2c_spark.apply(model, distribute(spark, ROWS.with_columns(pl.col("id").shift())), "draw")


def test_totals_and_estimates_by_dates_and_times(spark, model):
    odd = "timestamp_seconds(id % 2) t", "date'2020-01-01' d", "cast(1.5 as decimal(3, 1)) m"
    df = distribute(spark, ROWS).selectExpr("*", *odd)
    for verb in VERBS[1:]:
        keys = verb(model, df, by=["t", "d", "m"]).select("t", "d", "m").distinct()
        assert sorted(keys.collect()) == sorted(df.select("t", "d", "m").distinct().collect())


def test_totals_of_a_model_that_reads_no_column(spark):
    model = c2c.Recoder(None, methods=[]).fit({"code": list("xxxy")})
    assert gathered(c2c_spark.totals(model, spark.range(400))).sort("g_new_c2c").rows() == [
        ("x", 300),
        ("y", 100),
    ]


def test_known_totals_are_met(spark):
    code = ROWS["truth"].mode().min()
    known = {code: 0.9 * ROWS.filter(truth=code)["w"].sum()}
    recoder = c2c.Recoder(crosswalk=CROSSWALK, features=["u", "v"], weight="w")
    frames = distribute(spark, TRAIN), distribute(spark, ROWS)
    totals = c2c_spark.fit(recoder, *frames, known_totals=known).totals(ROWS)
    assert totals.filter(g_new_c2c=code)["n_c2c"].item() == pytest.approx(known[code], rel=1e-3)


@pytest.mark.parametrize("design", [{}, {"strata": "stratum", "cluster": "psu"}])
def test_estimates_equal_one_machines(spark, model, design):
    rows = ROWS.with_columns(stratum=pl.col("id") % 3, psu=pl.col("id") % 7)
    found = c2c_spark.estimate(model, distribute(spark, rows), "place", "v", **design)
    assert_frame_equal(gathered(found), model.estimate(rows, "place", "v", **design))


def test_imputations_equal_one_machines(spark, model):
    found = gathered(c2c_spark.apply(model, distribute(spark, ROWS), "draw", imputations=2))
    expected = model.draw(ROWS, imputations=2).drop("index_c2c")
    assert_frame_equal(found.drop("index_c2c").sort("id", "imputation_c2c"), expected)


def test_titles_levels_and_unlisted_codes(spark):
    changes = {"old": ["11"], "new": ["21"], "new_title": ["Moved"]}
    model = c2c.Recoder(crosswalk=c2c.Crosswalk(changes, unlisted="keep")).fit({"code": ["21"]})
    rows = distribute(spark, pl.DataFrame({"code": ["11", "22", "31"]}))
    found = gathered(c2c_spark.apply(model, rows, "predict")).sort("code")
    assert found.select("g_new_c2c", "title_c2c").rows() == [
        ("21", "Moved"),
        ("22", None),
        ("31", None),
    ]
    totals = gathered(c2c_spark.totals(model, rows, level=1)).sort("g_new_c2c")
    assert totals.rows() == [("2", None, 2), ("3", None, 1)]
    assert gathered(c2c_spark.estimate(model, rows))["title_c2c"][0] == "Moved"


def test_text_and_top_equal_one_machines(spark):
    train, rows = (own.with_columns(job=pl.col("skills").list.join(" ")) for own in (TRAIN, ROWS))
    recoder = c2c.Recoder(crosswalk=CROSSWALK, text="job")
    fitted = c2c_spark.fit(recoder, distribute(spark, train), distribute(spark, rows))
    found = gathered(c2c_spark.apply(fitted, distribute(spark, rows), "predict", top=2))
    assert_frame_equal(found.sort("id", "rank_c2c"), recoder.fit(train, rows).predict(rows, top=2))

"""The sample survey, against the outputs of R's cat2cat."""

import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import SURVEY_FEATURES

import c2c_fast as c2c
from c2c_fast.datasets import occup

OLD_WAVES = occup().filter(pl.col("year") < 2010)


@pytest.fixture(scope="module")
def recoded(trans):
    recoder = c2c.Recoder(crosswalk=trans, methods=["lda", "nb"], features=SURVEY_FEATURES)
    return recoder.fit(occup(2010)).expand(occup(2008))


@pytest.mark.parametrize("method", ["freq", "lda", "nb"])
def test_weights(recoded, reference, method):
    column = f"wei_{method}_c2c"
    expected = pl.read_parquet(reference / "survey/weights.parquet").drop_nulls(column)
    ours = expected.select("id", "g_new_c2c").join(
        recoded, ["id", "g_new_c2c"], "left", maintain_order="left"
    )
    assert expected.height > 100
    assert_allclose(ours[column], expected[column], rtol=0, atol=1e-6)


def test_every_person_gets_a_distribution_where_r_fails(recoded):
    totals = recoded.group_by("id").agg(pl.col("wei_lda_c2c", "wei_nb_c2c").sum()).drop("id")
    assert (recoded.height, totals.height) == (227_662, 17_223)
    assert_allclose(totals.to_numpy(), 1, rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", [0, 1])
def test_naive_figures_hold_on_any_split(trans, seed):
    report = c2c.Recoder(crosswalk=trans, direction="forward", methods=[], seed=seed).evaluate(
        OLD_WAVES
    )
    naive = report.groups.filter(method="naive")
    assert (naive.height, naive["accuracy"].count()) == (2575, 46)
    assert report.summary.filter(method="naive").select("accuracy", "brier").row(
        0
    ) == pytest.approx((0.4379744651, 0.3276524176), abs=1e-9)


def test_the_manuals_split(trans, reference):
    expected = pl.read_csv(
        reference / "survey/split_scores.csv", schema_overrides={"group": pl.String}
    )
    scores = []
    for (group,), split in pl.read_parquet(reference / "survey/split.parquet").group_by("group"):
        crosswalk = c2c.Crosswalk(trans.pairs.filter(new=group))
        recoder = c2c.Recoder(
            crosswalk=crosswalk,
            direction="forward",
            methods=["lda", "nb"],
            features=SURVEY_FEATURES,
        )
        scores.append(
            recoder.evaluate(
                OLD_WAVES.join(split.select("id", "is_test"), "id"), split="is_test"
            ).groups
        )
    ours = expected.select("group", "method").join(
        pl.concat(scores), ["group", "method"], "left", maintain_order="left"
    )
    metrics = ["accuracy", "brier", "mean_prob"]
    assert_allclose(ours.select(metrics), expected.select(metrics), rtol=0, atol=1e-6)
    means = ours.group_by("method").agg(pl.col(metrics).mean().round(4)).sort("method")
    assert means.rows()[:2] == [("freq", 0.6447, 0.2512, 0.5866), ("lda", 0.7075, 0.2141, 0.6588)]

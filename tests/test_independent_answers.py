"""The forest, `auto` and each table of a report, against answers that are worked out otherwise."""

import dataclasses

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import optimize, special, stats
from simulated import EVIDENCE, make_study, shares
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import c2c_fast as c2c
from c2c_fast.methods.auto.stacking import HeldOut, fit_stacking
from c2c_fast.priors.rules import Prior


@pytest.mark.parametrize(("n_rows", "min_leaf"), [(1000, 5), (1000, 60), (6000, 20)])
def test_the_forest_agrees_with_sklearns_on_a_chequerboard(n_rows, min_leaf):
    random = np.random.default_rng(0)
    points = random.random((n_rows + 300, 4))
    label = ((points[:, 0] * 3).astype(int) + (points[:, 1] > 0.5)) % 2
    frame = pl.DataFrame(points).with_columns(code=label)
    recoder = c2c.Recoder(
        None, methods=[c2c.RandomForest(100, min_leaf)], features=frame.columns[:4]
    )
    ours = shares(recoder.fit(frame.head(n_rows)), frame.tail(300), "rf")[1::2]
    forest = RandomForestClassifier(100, min_samples_leaf=min_leaf, random_state=0)
    theirs = forest.fit(points[:n_rows], label[:n_rows]).predict_proba(points[n_rows:])[:, 1]
    assert np.abs(ours - theirs).mean() < 0.045
    assert ours.std() == pytest.approx(theirs.std(), rel=0.15)


def auto_against(frame, truth, **evidence):
    """Return the mean distance of auto's probability of y from the true one, on unseen rows."""
    frame = frame.with_columns(
        code=np.where(np.random.default_rng(9).random(len(truth)) < truth, "y", "x")
    )
    model = c2c.Recoder(None, **evidence).fit(frame.slice(1000))
    return np.abs(shares(model, frame.head(1000), "auto")[1::2] - truth[:1000]).mean()


def test_auto_finds_the_true_probabilities_of_correlated_numbers():
    normal = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 9000)
    truth = special.expit(2 * normal[:, 0] - 2 * normal[:, 1])
    frame = pl.DataFrame({"a": np.exp(normal[:, 0]), "b": normal[:, 1]})
    assert auto_against(frame, truth, features=["a", "b"]) < 0.02


def test_auto_finds_the_true_probabilities_of_levels_sectors_and_bands():
    random = np.random.default_rng(0)
    level, sector, u = (
        random.integers(20, size=9000),
        random.integers(2, size=9000),
        random.normal(size=9000),
    )
    truth = special.expit(np.sin(level) + sector - 1.5 * (np.abs(u) > stats.norm.ppf(0.8)))
    frame = pl.DataFrame({"level": level.astype(str), "sector": sector, "u": u})
    assert auto_against(frame, truth, features=["level", "u"], sector="sector") < 0.035


def test_auto_allows_for_skills_that_go_together():
    """Six skills are one fact, which naive Bayes counts six times and a regression once."""
    has = np.random.default_rng(0).random((9000, 3)) < 0.5
    skills = [[f"{fact} {row[fact]} {n}" for n, fact in enumerate([0] * 6 + [1, 2])] for row in has]
    truth = special.expit(has @ [1, 2, -2] - 0.5)
    assert auto_against(pl.DataFrame({"s": skills}), truth, skills="s") < 0.03


def test_stacking_finds_what_a_bounded_optimiser_finds():
    random = np.random.default_rng(0)
    terms = random.normal(size=(3, 2000, 2))
    is_second = random.random(2000) < special.expit([1.5, -1, 0.3] @ np.diff(terms)[..., 0])
    start = np.arange(2001) * 2
    fold = HeldOut(
        np.zeros(4000),
        terms.reshape(3, -1),
        start,
        start[:-1] + is_second,
        np.ones(2000),
        start[:-1],
    )

    def loss(weights):
        margin = weights @ np.diff(terms)[..., 0] * (2 * is_second - 1)
        return -special.log_expit(margin).sum() + weights @ weights / 4

    best = optimize.minimize(loss, np.ones(3), bounds=[(0, None)] * 3).x
    assert_allclose(fit_stacking([fold])[0], best, atol=0.03)


@pytest.mark.parametrize(
    "method", ["lda", "nb", "knn", "rf", "cosine", "skill_knn", LogisticRegression()]
)
def test_evidence_sits_on_any_prior_by_bayes_rule(method):
    crosswalk, train, rows = make_study()
    rows, options = rows.with_columns(pl.col("v") / 1000), {"methods": {"m": method}, **EVIDENCE}
    model = c2c.Recoder(crosswalk=crosswalk, **options).fit(train.with_columns(pl.col("v") / 1000))
    flat = dataclasses.replace(
        model.scorers["m"], prior=Prior(model.scorers["naive"].prior.probability)
    )
    moved = pl.col("wei_m_c2c") / pl.col("wei_freq_c2c")
    expected = model.expand(rows).select(moved / moved.sum().over("index_c2c")).to_series()
    other = dataclasses.replace(model, scorers=model.scorers | {"m": flat})
    assert_allclose(shares(other, rows, "m"), expected, atol=1e-12)


class TestReportTables:
    """Each table, from the expanded rows."""

    @pytest.fixture(scope="class")
    @staticmethod
    def scored():
        crosswalk, train, rows = make_study(n_rows=1200)
        model = c2c.Recoder(crosswalk=crosswalk, methods="nb", **EVIDENCE).fit(train)
        pairs = model.expand(rows).unpivot(
            ["wei_freq_c2c", "wei_nb_c2c"],
            index=["id", "code", "truth", "w", "g_new_c2c"],
            variable_name="method",
        )
        pairs = pairs.with_columns(
            pl.col("method").str.extract("_(.*)_"), is_true=pl.col("truth") == pl.col("g_new_c2c")
        )
        value, is_true = pl.col("value"), pl.col("is_true")
        p = (value * is_true).sum()
        by_row = pairs.group_by("method", "id", maintain_order=True).agg(
            pl.col("w").first(),
            group=pl.col("code").first(),
            confidence=value.max(),
            accuracy=is_true.get(value.arg_max()) * 1.0,
            brier=(1 - p) ** 2,
            mean_prob=p,
            brier_multi=((value - is_true) ** 2).sum(),
            log_loss=-p.clip(1e-6).log(),
            zero_rate=(p < 1e-6) * 1.0,
        )
        return model.score(rows, "truth"), pairs, by_row

    METRICS = ("accuracy", "brier", "mean_prob", "brier_multi", "log_loss", "zero_rate")

    def means(self, *names):
        return (pl.col(names) * pl.col("w")).sum() / pl.col("w").sum()

    def agree(self, table, expected):
        ours = table.filter(pl.col("method") != "naive").select(expected.columns)
        assert_frame_equal(ours, expected, check_row_order=False, check_dtypes=False, abs_tol=1e-6)

    def test_groups_and_summary(self, scored):
        report, _, by_row = scored
        groups = by_row.group_by("method", "group").agg(self.means(*self.METRICS), n_test=pl.len())
        self.agree(report.groups, groups)
        of_freq = pl.col("accuracy").filter(pl.col("method") == "freq").first().over("group")
        wins = groups.with_columns(beats_freq=pl.col("accuracy") > of_freq + 1e-12)
        self.agree(
            report.summary, wins.group_by("method").agg(pl.col(*self.METRICS, "beats_freq").mean())
        )

    def test_overall(self, scored):
        report, pairs, by_row = scored
        self.agree(
            report.overall, by_row.group_by("method").agg(self.means(*self.METRICS, "confidence"))
        )
        surplus = pairs.group_by("method", "g_new_c2c").agg(
            s=(pl.col("w") * (pl.col("value") - pl.col("is_true"))).sum()
        )
        freq, nb = by_row.partition_by("method")
        errors = surplus.group_by("method").agg(
            totals_error=pl.col("s").abs().sum() / 2 / nb["w"].sum()
        )
        self.agree(report.overall, errors)
        gap, weight = (nb["log_loss"] - freq["log_loss"]).to_numpy(), nb["w"].to_numpy()
        mean = np.average(gap, weights=weight)
        error = stats.sem(weight * (gap - mean)) / weight.mean()
        assert report.overall.select("log_loss_diff", "log_loss_se").row(2) == pytest.approx(
            (mean, error), 1e-5
        )

    def test_calibration(self, scored):
        report, _, by_row = scored
        levels = by_row.group_by("method", level=(pl.col("confidence") * 10).floor().clip(0, 9))
        table = levels.agg(self.means("confidence", "accuracy"), share=pl.col("w").sum()).drop(
            "level"
        )
        self.agree(
            report.calibration,
            table.with_columns(pl.col("share") / pl.col("share").sum().over("method")),
        )

    def test_weights(self, scored):
        report, pairs, _ = scored
        own = pairs.filter(method="nb")
        heights, edges = np.histogram(own["value"], 20, (0, 1), weights=own["w"])
        table = report.weights.filter(method="nb").drop("method")
        assert_allclose(table, np.column_stack([edges[:-1], edges[1:], heights / heights.sum()]))

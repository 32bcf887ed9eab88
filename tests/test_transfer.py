"""Evidence in a wave that differs from the training rows, and users' classifiers as evidence."""

import datetime
import unicodedata

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import judged, make_waves, shares
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import c2c_fast as c2c

CROSSWALK, TRAIN, ROWS = make_waves()
FEATURES, WAGE = ["wage", "sex"], pl.col("wage")


def fit(rows=ROWS, train=TRAIN, features=FEATURES, **options):
    return c2c.Recoder(crosswalk=CROSSWALK, features=features, **options).fit(train, rows)


def loss(rows=ROWS, **options):
    return judged(fit(rows, **options), rows)["log_loss"]


@pytest.mark.parametrize("change", [WAGE / 12, WAGE * 1.5, WAGE.log()], ids=str)
def test_a_change_of_scale_is_undone(change, tmp_path):
    rows = ROWS.with_columns(change)
    fit(rows).save(tmp_path / "model")
    model = c2c.load(tmp_path / "model")
    assert judged(model, rows)["log_loss"] < loss() + 0.005
    assert "'wage' is on another scale" in " ".join(model.notes)


@pytest.mark.parametrize("subgroup", [pl.lit(True), pl.col("sex") == "F", WAGE > 2000], ids=str)
def test_a_subgroup_keeps_its_evidence_as_it_is(subgroup):
    assert "In the rows to be recoded" not in " ".join(fit(ROWS.filter(subgroup)).notes)


class TestSubgroups:
    """Graduates earn more, so their wages are shifted at both ends."""

    @staticmethod
    def with_degrees(rows):
        degree = np.random.default_rng(0).random(rows.height) < 0.3
        return rows.with_columns(WAGE * (1 + degree / 3), degree=degree, w=1.0)

    def is_rescaled(self, rows, **options):
        model = fit(rows, self.with_degrees(TRAIN), **options)
        return "another scale" in " ".join(model.notes)

    def test_another_feature_or_the_user_explains_the_shift(self):
        rows = self.with_degrees(ROWS).filter("degree")
        assert self.is_rescaled(rows)
        assert not self.is_rescaled(rows, features=["wage", "degree"])
        assert not self.is_rescaled(rows, methods=[c2c.Auto(drift=np.inf)])
        assert self.is_rescaled(rows.with_columns(WAGE * 12), methods=[c2c.Auto(drift=np.inf)])

    def test_survey_weights_undo_oversampling(self):
        rows = self.with_degrees(ROWS).filter(pl.col("degree") | (pl.int_range(pl.len()) % 12 == 0))
        assert self.is_rescaled(rows, weight="w")
        assert not self.is_rescaled(rows.with_columns(w=12 - 11 * pl.col("degree")), weight="w")

    def test_the_training_rows_count_by_their_weights_too(self):
        is_kept = pl.col("degree") | (pl.int_range(pl.len()) % 12 == 0)
        train = self.with_degrees(TRAIN).filter(is_kept).with_columns(w=12 - 11 * pl.col("degree"))
        assert "another scale" not in " ".join(
            fit(self.with_degrees(ROWS), train, weight="w").notes
        )

    def test_a_code_for_missing_is_no_change_of_scale(self):
        wage = pl.when(pl.int_range(pl.len()) % 6 > 0).then(WAGE).otherwise(-9)
        assert not self.is_rescaled(self.with_degrees(ROWS).with_columns(wage))


def test_an_id_is_no_evidence():
    train, rows = TRAIN.sort("code").with_row_index("nr"), ROWS.with_row_index("nr")
    assert loss(rows, train=train, features=[*FEATURES, "nr"]) < loss() + 0.01


def test_a_level_that_has_changed_its_meaning_is_left_out():
    rows = ROWS.with_columns(pl.col("sex").replace({"F": "M", "M": "F"}))
    assert loss(rows) < loss(features=["wage"]) + 0.01
    assert "'sex' does not go with the codes" in " ".join(fit(rows).notes)


def test_skills_that_have_changed_their_meaning_are_left_out():
    train, rows = (each.with_columns(skills=pl.concat_list("truth")) for each in (TRAIN, ROWS))
    rows = rows.with_columns(pl.col("skills").reverse())
    assert loss(rows, train=train, features=[], skills="skills") < loss(features=[]) + 0.01


def test_a_panel_without_an_id_is_not_learnt_by_heart():
    random = np.random.default_rng(0)
    train, rows = (
        each.with_columns(employer=pl.Series(random.integers(2000, size=each.height)).cast(str))
        for each in (TRAIN.head(2000), ROWS)
    )
    panel = pl.concat(train.with_columns(WAGE * (1 + quarter / 50)) for quarter in range(4))
    found = loss(rows, train=panel, features=[*FEATURES, "employer"])
    assert found < loss(train=panel, features=[])


@pytest.mark.parametrize("role", ["features", "skills"])
def test_levels_and_skills_match_as_codes_do(role):
    def spelt(rows, woman, man):
        sex = pl.col("sex").replace({"F": woman, "M": man})
        return rows.with_columns(pl.concat_list(sex) if role == "skills" else sex)

    recoder = c2c.Recoder(crosswalk=CROSSWALK, **{role: "sex"})
    model = recoder.fit(spelt(TRAIN, "Žena", "Muž"))
    odd = spelt(ROWS, unicodedata.normalize("NFD", "žena"), " MUŽ")
    assert_allclose(shares(model, odd, "auto"), shares(model, spelt(ROWS, "Žena", "Muž"), "auto"))


class TestHarmonize:
    def loss(self, waves, period, **options):
        result = c2c.harmonize(pl.concat(waves, how="diagonal"), features=FEATURES, **options)
        true = result.filter(period, pl.col("g_new_c2c").str.ends_with(pl.col("truth")))
        return -true["wei_auto_c2c"].log().mean()

    @pytest.mark.parametrize("n_revisions", [1, 2])
    def test_each_wave_is_on_its_own_scale(self, n_revisions):
        waves = [ROWS.with_columns(WAGE / 5, year=1), ROWS.with_columns(year=2)]
        waves, crosswalks = [*waves, TRAIN.with_columns(year=3)], {3: CROSSWALK}
        if n_revisions == 2:  # Only the second revision splits codes.
            old = CROSSWALK.pairs["old"].unique()
            waves[0] = waves[0].with_columns(code="P" + pl.col("code"))
            crosswalks[2] = c2c.Crosswalk({"old": "P" + old, "new": old})
        assert self.loss(waves, pl.col("year") == 1, crosswalks=crosswalks) < loss() + 0.005

    def test_days_are_pooled(self):
        day = pl.duration(days=pl.int_range(pl.len()) % 366)  # One is left over.
        first, second = datetime.date(2008, 1, 1), datetime.date(2009, 1, 1)
        waves = [ROWS.with_columns(WAGE / 5, day=first + day), TRAIN.with_columns(day=second + day)]
        found = self.loss(waves, pl.col("day") < second, time="day", crosswalks={second: CROSSWALK})
        assert found == pytest.approx(loss(ROWS.with_columns(WAGE / 5)), abs=1e-3)


class TestLearners:
    """The code is the exclusive or of two numbers, which no built-in evidence can see."""

    CROSSWALK = c2c.Crosswalk({"old": list("AA"), "new": list("xy")})
    ROWS = pl.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), ["u", "v"]).with_columns(
        code=pl.lit("A"),
        truth=pl.when(pl.col("u") * pl.col("v") > 0).then(pl.lit("x")).otherwise(pl.lit("y")),
    )

    def fit(self, learners, counts=None):
        methods = [c2c.Auto(learners=learners)]
        recoder = c2c.Recoder(crosswalk=self.CROSSWALK, methods=methods, features=["u", "v"])
        return recoder.fit(self.ROWS[:2000].with_columns(code="truth"), counts=counts)

    @pytest.mark.parametrize("learner", ["knn", DecisionTreeClassifier(min_samples_leaf=10)])
    def test_a_good_learner_adds_its_evidence(self, learner):
        assert judged(self.fit([]), self.ROWS[2000:])["accuracy"] < 0.6
        assert judged(self.fit([learner]), self.ROWS[2000:])["accuracy"] > 0.9

    def test_a_useless_learner_leaves_the_prior(self):
        model = self.fit([LogisticRegression()], counts={"x": 9000, "y": 1000})
        assert_allclose(shares(model, self.ROWS[:1], "auto"), [0.9, 0.1], atol=1e-3)

    def test_a_learner_is_saved(self, tmp_path):
        model = self.fit(["knn"])
        model.save(tmp_path / "model")
        assert c2c.load(tmp_path / "model").expand(self.ROWS).equals(model.expand(self.ROWS))

    def test_learners_must_be_a_list_of_methods(self):
        for learners in (1000, ["lad"]):
            with pytest.raises(c2c.InputError):
                self.fit(learners)

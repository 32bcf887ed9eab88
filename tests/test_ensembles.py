import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import shares
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import c2c_fast as c2c


class Replay(ClassifierMixin, BaseEstimator):
    """Reads its first class's probability from a column. With none, a machine for column `y`."""

    fits = predictions = 0

    def __init__(self, column=None):
        self.column = column

    def fit(self, X, y):
        Replay.fits += 1
        self.classes_ = np.unique(y)
        self.own_ = int(X[y == 1][0].argmax())
        return self

    def predict_proba(self, X):
        Replay.predictions += 1
        first = 1 - X[:, self.own_] if self.column is None else X[:, self.column]
        return np.column_stack([first, 1 - first])


@pytest.fixture(scope="module")
def example(reference):
    return json.loads((reference / "ensemble/example.json").read_text())


@pytest.mark.parametrize("name", ["m1", "m2", "m3", "ensemble_probability", "ensemble_majority"])
def test_exprso_machines_and_ensembles(example, name):
    expected = example["members"].get(name) or example[name]
    rows = pl.DataFrame(
        {m: own["probability_case"] for m, own in example["members"].items()}, strict=False
    )
    machines = {m: Replay(column) for column, m in enumerate(rows.columns)}
    both = {
        f"ensemble_{how}": c2c.Ensemble(list(machines), how) for how in ("probability", "majority")
    }
    model = c2c.Recoder(None, methods=machines | both, features=rows.columns).fit(
        rows.with_columns(code=pl.Series(example["actual"]))
    )
    predicted = model.predict(rows, name)["g_new_c2c"]
    case = model.explain(rows, name).filter(g_new_c2c="Case")
    assert predicted.to_list() == expected["pred"]
    if "probability_case" in expected:
        assert_allclose(case["probability"], expected["probability_case"], atol=1e-12)
        assert_allclose(case["decision"], np.array(expected["decision_values"], float), atol=1e-12)
    stats = c2c.class_stats(example["actual"], predicted, case["probability"], positive="Case")
    ours = stats.select("accuracy", "sensitivity", "specificity", "auc").row(0)
    assert ours[: len(expected["stats"])] == pytest.approx(list(expected["stats"].values()))


def test_exprso_one_against_rest_with_an_untrained_class(example):
    expected = example["one_vs_rest"]
    rows = pl.DataFrame({name: p for name, p in expected["machine_probability_case"].items() if p})
    train = pl.DataFrame(np.eye(3), schema=rows.columns).with_columns(code=pl.Series(rows.columns))
    crosswalk = c2c.Crosswalk({"old": ["all"] * 4, "new": list("1234")})
    model = c2c.Recoder(
        crosswalk=crosswalk, methods=[OneVsRestClassifier(Replay())], features=rows.columns
    ).fit(train)
    predicted = model.predict(rows.with_columns(code=pl.lit("all")))["g_new_c2c"]
    assert predicted.to_list() == expected["pred"]
    assert c2c.class_stats(expected["actual"], predicted)["accuracy"][0] == expected["stats"]["acc"]


@pytest.mark.parametrize(("how", "voting"), [("probability", "soft"), ("majority", "hard")])
def test_agreement_with_sklearn_voting(two_classes, how, voting):
    members = [
        LogisticRegression(),
        GaussianNB(),
        DecisionTreeClassifier(max_depth=2, random_state=0),
    ]
    weights = [2, 1.5, 1]
    model = c2c.Recoder(
        None, methods=[c2c.Ensemble(members, how, weights)], features=["u", "v"]
    ).fit(two_classes)
    matrix = two_classes.select("u", "v").to_numpy()
    theirs = VotingClassifier(
        list(zip("abc", members, strict=True)), voting=voting, weights=weights
    ).fit(matrix, two_classes["code"])
    assert model.predict(two_classes)["g_new_c2c"].to_list() == theirs.predict(matrix).tolist()
    if voting == "soft":
        assert_allclose(
            shares(model, two_classes, "ensemble"), theirs.predict_proba(matrix).ravel(), atol=1e-6
        )


def test_a_member_listed_alone_is_fitted_and_scored_once(two_classes):
    member, Replay.fits, Replay.predictions = Replay(0), 0, 0
    frame = two_classes.with_columns(u=0.3)
    c2c.Recoder(None, methods=[member, c2c.Ensemble([member, "nb"])], features="u").fit(
        frame
    ).expand(frame)
    assert (Replay.fits, Replay.predictions) == (1, 1)


def test_ties_are_fair_seeded_and_blind_to_the_truth(request):
    rows = pl.DataFrame({"code": ["x"] * 5000 + ["y"] * 5000})

    def picks(seed, frame=rows):
        model = c2c.Recoder(None, methods=[c2c.Ensemble(["naive", "freq"])], seed=seed).fit(rows)
        return model.predict(frame).lazy().collect()["g_new_c2c"] == "x"

    first = picks(0)
    assert (first[:5000].mean(), first[5000:].mean()) == pytest.approx((0.5, 0.5), abs=0.025)
    assert not first.equals(picks(1))
    request.getfixturevalue("small_blocks")
    assert first[:2000].equals(picks(0, rows.reverse().head(2000).lazy()))


@pytest.mark.parametrize(
    "options",
    [{"members": []}, {"how": "mean"}, {"weights": [1]}, {"weights": [0, 0]}, {"weights": [-1, 2]}],
)
def test_wrong_ensembles_are_refused(options):
    with pytest.raises(c2c.InputError):
        c2c.Ensemble(**{"members": ["lda", "nb"], **options})


def test_a_member_that_is_undecided_votes_at_random():
    rows = pl.DataFrame({"code": ["x", "y"] * 5000})
    model = c2c.Recoder(None, methods=[c2c.Ensemble(["naive", "freq"], "majority")]).fit(rows)
    assert (model.predict(rows)["g_new_c2c"] == "x").mean() == pytest.approx(0.5, abs=0.02)


def test_without_ids_a_tied_member_splits_its_vote_in_any_order(small):
    vote = c2c.Ensemble(["naive", "freq"], how="majority")
    model = c2c.Recoder(crosswalk=small, methods=[vote]).fit({"code": list("xxy")})
    assert model.expand({"code": ["A"] * 20})["wei_ensemble_c2c"].to_list() == [0.75, 0.25] * 20

"""`RecodeClassifier` among scikit-learn's own tools, and pandas' index."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import make_waves
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import c2c_fast as c2c
from c2c_fast.sklearn import RecodeClassifier

CROSSWALK, TRAIN, ROWS = make_waves(3000, n_groups=5)
X, Y = ROWS.drop("truth").to_pandas(), ROWS["truth"].to_numpy()

NOT_APPLICABLE = {
    "check_sample_weight_equivalence_on_dense_data": "A survey weight is no count of copies.",
}


@pytest.mark.filterwarnings("ignore")  # The checks provoke their own.
@parametrize_with_checks([RecodeClassifier()], expected_failed_checks=lambda _: NOT_APPLICABLE)
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_it_gives_the_recoders_probabilities():
    classifier = RecodeClassifier(crosswalk=CROSSWALK)
    classifier.fit(TRAIN.drop("old", "truth"), TRAIN["code"], apply_to=X)
    model = c2c.Recoder(crosswalk=CROSSWALK, features=["wage", "sex"]).fit(TRAIN, ROWS)
    pairs, matrix = model.expand(ROWS), classifier.predict_proba(X)
    column = np.searchsorted(classifier.classes_, pairs["g_new_c2c"].to_numpy())
    assert_allclose(matrix[pairs["index_c2c"], column], pairs["wei_auto_c2c"])
    assert_allclose(matrix.sum(axis=1), 1)
    assert classifier.predict(X).tolist() == model.predict(ROWS)["g_new_c2c"].to_list()


def test_in_a_pipeline_a_search_and_cross_validation():
    scaled = make_column_transformer(
        (StandardScaler(), ["wage"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scaled, RecodeClassifier()).set_output(transform="pandas")
    grid = {"recodeclassifier__methods": ["naive", "freq", "auto"]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, Y)
    assert search.cv_results_["rank_test_score"].tolist() == [3, 2, 1]
    losses = cross_val_score(
        RecodeClassifier(crosswalk=CROSSWALK), X, Y, cv=3, scoring="neg_log_loss"
    )
    assert losses.min() > -np.log(4)


def test_numbers_stay_numbers_and_unseen_candidates_are_classes():
    crosswalk = c2c.Crosswalk({"old": list("AABC"), "new": ["09", "10", "11", "12"]})
    rows = pd.DataFrame({"code": list("AAAB")})
    classifier = RecodeClassifier(crosswalk=crosswalk, methods="freq")
    classifier.fit(rows, [9, 10, 10, 11], sample_weight=[6, 1, 1, 2])
    assert classifier.classes_.tolist() == [9, 10, 11, 12]
    with pytest.warns(c2c.UnmatchedWarning) as caught:
        matrix = classifier.predict_proba(pl.DataFrame({"code": list("ACQ")}))
    assert "overall shares" in str(caught[-1].message)
    assert_allclose(matrix, [[0.75, 0.25, 0, 0], [0, 0, 0, 1], [0.6, 0.2, 0.2, 0]])


def test_alarms_reach_the_classifier():
    classifier, rows = RecodeClassifier().fit(X, Y), X.assign(wage=X["wage"] * 100)
    with pytest.raises(c2c.AlarmError):
        classifier.predict(rows)
    with pytest.warns(c2c.AlarmWarning):
        classifier.set_params(force=True).predict(rows)


def test_an_index_is_no_feature():
    model = RecodeClassifier().fit(X.rename_axis("person"), Y).model_
    assert model.encoder.columns == ["wage", "sex"]


def test_a_named_index_becomes_columns(small_model):
    rows = pd.DataFrame({"home": [7, 7], "person": [2, 1], "code": ["A", "B"]})
    expected = small_model.predict(rows)
    assert small_model.predict(rows.set_index(["home", "person"])).equals(expected)
    assert small_model.predict(rows.set_index("person", drop=False)).equals(expected)
    assert small_model.predict(rows.set_axis([5, 3])).equals(expected)
    with pytest.raises(c2c.InputError, match="both called 'person'"):
        small_model.predict(rows.rename_axis("person"))


def test_codes_in_an_array_stay_text():
    rows = np.array([["1.10"], ["1.1"]])
    assert RecodeClassifier("x0").fit(rows, ["a", "b"]).predict(rows).tolist() == ["a", "b"]


def test_a_missing_code_is_never_predicted():
    classifier = RecodeClassifier(missing_codes=["99"])
    classifier.fit(pl.DataFrame({"code": ["A"] * 5}), ["x", "x", "99", "99", "99"])
    with pytest.warns(c2c.UnmatchedWarning):
        assert classifier.predict(pl.DataFrame({"code": ["Q"]})).tolist() == ["x"]

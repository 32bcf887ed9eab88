import gc
import json
import math
import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC

import c2c_fast as c2c
from c2c_fast import prediction_error


@pytest.fixture(scope="module")
def expected(reference):
    return json.loads((reference / "errors/expected.json").read_text())


@pytest.fixture(scope="module")
def cars(reference):
    return pl.read_csv(reference / "errors/mtcars.csv", infer_schema_length=None)


@pytest.mark.parametrize("measure", ["default", "LL", "mLL", "dev", "mse", "sse", "class_error"])
def test_mosaic_classifier(reference, expected, measure):
    iris = pl.read_csv(reference / "errors/iris.csv", infer_schema_length=None)
    error = prediction_error(
        iris.drop("truth").to_pandas(), target=iris["truth"], error_type=measure
    )
    assert error.measure == (expected["iris"]["default"] if measure == "default" else measure)
    assert error == pytest.approx(expected["iris"][error.measure], rel=1e-9)


@pytest.mark.parametrize("measure", ["default", "mse", "sse", "mad"])
def test_mosaic_regression_by_every_route(cars, expected, measure):
    table = cars.to_pandas()
    errors = [
        prediction_error(
            cars["prediction"].to_numpy(), target=cars["truth"].to_list(), error_type=measure
        ),
        prediction_error(
            LinearRegression().fit(table[["hp", "wt"]], table["truth"]), cars, "truth", measure
        ),
        prediction_error(smf.ols("truth ~ hp + wt", table).fit(), cars, error_type=measure),
        prediction_error(
            sm.OLS(table["truth"], sm.add_constant(table[["hp", "wt"]])).fit(),
            table,
            error_type=measure,
        ),
    ]
    assert errors == pytest.approx([expected["mtcars"][errors[0].measure]] * 4, rel=1e-9)


def test_statsmodels_reaches_its_training_rows(cars):
    table = cars.with_columns(
        heavy=(pl.col("truth") > 20).cast(int), band=(pl.col("hp") // 120).cast(int)
    ).to_pandas()
    fits = [
        smf.logit("heavy ~ wt", table).fit(disp=0),
        smf.glm("heavy ~ wt", table, family=sm.families.Binomial()).fit(),
        smf.mnlogit("band ~ wt", table).fit(disp=0),
    ]
    for fit in fits:
        with pytest.warns(c2c.C2CWarning, match="training rows"):
            assert prediction_error(fit) == pytest.approx(fit.llf)
        assert prediction_error(fit, table) == pytest.approx(fit.llf)
    logged = smf.ols("np.log(truth) ~ wt", table).fit()
    assert prediction_error(logged, table, error_type="sse") == pytest.approx(logged.ssr)


def test_a_sklearn_classifier(two_classes):
    matrix, truth = two_classes.select("u", "v").to_numpy(), two_classes["code"].to_numpy()
    model = LogisticRegression().fit(matrix, truth)
    assert prediction_error(model, two_classes, "code", "mLL") == pytest.approx(
        -metrics.log_loss(truth, model.predict_proba(matrix))
    )
    assert prediction_error(model, matrix, truth, "class_error") == pytest.approx(
        1 - model.score(matrix, truth)
    )
    with pytest.raises(c2c.InputError, match="Pass `data`"):
        prediction_error(model)
    with pytest.raises(c2c.InputError, match="SVC gives no probabilities"):
        prediction_error(SVC().fit(matrix, truth), two_classes, "code")


def test_a_model_holds_its_training_rows_weakly(two_classes):
    train = two_classes.clone()
    model = c2c.Recoder(None, methods="lda", features="u").fit(train)
    with pytest.warns(c2c.C2CWarning, match="training rows"):
        assert prediction_error(model, error_type="mse") == pytest.approx(
            model.score(train).overall["brier"][-1]
        )
    with pytest.raises(c2c.InputError, match="Pass `data`"):
        prediction_error(pickle.loads(pickle.dumps(model)))
    del train
    gc.collect()
    with pytest.raises(c2c.InputError, match="Pass `data`"):
        prediction_error(model)


def test_probability_zero_and_missing_truths():
    probabilities, truth = {"a": [1.0, 0.5, 0.5], "b": [0.0, 0.5, 0.5]}, ["b", "a", None]
    assert prediction_error(probabilities, target=truth) == -math.inf
    error = prediction_error(probabilities, target=truth, error_type="mse")
    assert repr(pickle.loads(pickle.dumps(error))) == "mse = 0.625 (1 row with no truth left out)"
    assert prediction_error([1.0, 5.0], target=np.array([2.0, np.nan])).n_left_out == 1


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ([1.0, 2.0], {"error_type": "LL"}, "does not fit a regression"),
        ({"1": [1.0, 0.0]}, {"error_type": "mad"}, "does not fit a classifier"),
        ([1.0, 2.0], {"error_type": "rmse"}, "must be one of"),
        ([1.0], {}, "2 true values but 1"),
        ([1.0, np.nan], {}, "missing or invalid"),
        ({"1": [1.0, 7.0]}, {}, "missing or invalid"),
        ({"a": [1.0, 0.0]}, {}, "Name each probability column"),
        ({"1": [1.0, 0.0]}, {"target": "y"}, "no column 'y'"),
    ],
)
def test_misuse_gets_a_clear_error(predictions, options, message):
    with pytest.raises(c2c.InputError, match=message):
        prediction_error(predictions, **{"target": [1, 2], **options})


def test_class_stats_per_class_agree_with_sklearn():
    random = np.random.default_rng(0)
    truth, scores = random.choice([2, 9, 10], 200), random.dirichlet([1] * 3, 200).round(1)
    predicted = np.array([2, 9, 10])[scores.argmax(axis=1)]
    stats = c2c.class_stats(truth, predicted, scores)
    assert stats["class"].to_list() == ["10", "2", "9"]
    for row, column in zip(stats.iter_rows(named=True), (2, 0, 1), strict=True):
        is_own, is_picked = truth == int(row["class"]), predicted == int(row["class"])
        assert row["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
        assert row["sensitivity"] == pytest.approx(metrics.recall_score(is_own, is_picked))
        assert row["specificity"] == pytest.approx(metrics.recall_score(~is_own, ~is_picked))
        assert row["auc"] == pytest.approx(metrics.roc_auc_score(is_own, scores[:, column]))


def test_labels_of_different_types_are_matched():
    assert c2c.class_stats([1, 0, 1], np.array([True, False, True])).row(0)[:3] == ("1", 2, 1)
    for predicted, truth in (([True, False], [1, 0]), (["01", "02"], [1, 2])):
        assert prediction_error(predicted, target=truth, error_type="class_error") == 0
    answers = pl.Series(["no", None], dtype=pl.Enum(["yes", "no"])).append(
        pl.Series(["yes"], dtype=pl.Enum(["yes", "no"]))
    )
    assert prediction_error(np.array([[1, 0], [0.5, 0.5], [0, 1]]), target=answers) == 0


@pytest.mark.parametrize(
    "response",
    [
        pl.col("truth") > 20,
        pl.when(pl.col("truth") > 20).then(pl.lit("yes")).otherwise(pl.lit("no")),
    ],
)
def test_a_binomial_formula_models_its_first_level(cars, response):
    table = cars.with_columns(y=response).to_pandas()
    fit = smf.glm("y ~ wt", table, family=sm.families.Binomial()).fit()
    assert prediction_error(fit, table) == pytest.approx(fit.llf)


def test_an_exposure_is_not_dropped(cars):
    table = cars.to_pandas()
    with pytest.raises(c2c.InputError, match="exposure"):
        prediction_error(smf.poisson("hp ~ truth", table, exposure=table["wt"]).fit(disp=0), table)


def test_models_fitted_on_arrays(cars):
    matrix, truth = cars.select("wt").to_numpy(writable=True), cars["truth"].to_numpy(writable=True)
    fit, model = sm.OLS(truth, matrix).fit(), LinearRegression().fit(matrix, truth)
    assert prediction_error(fit, matrix, truth, "sse") == pytest.approx(fit.ssr)
    matrix[0] = np.nan
    with pytest.raises(c2c.InputError, match="could not predict"):
        prediction_error(model, matrix, truth)
    truth[0] = np.nan
    assert prediction_error(model, matrix, truth).n_left_out == 1


@pytest.mark.parametrize("response", ["center(y)", "standardize(y)", "np.log(y)"])
def test_a_response_keeps_what_it_learnt_in_training(response):
    random = np.random.default_rng(0)
    train, test = (
        pl.DataFrame(
            {"x": (x := random.normal(shift, 1, 200)), "y": 30 + 2 * x + random.normal(size=200)}
        ).to_pandas()
        for shift in (0, 1)
    )
    centred = test.y - train.y.mean()
    truth = {"c": centred, "s": centred / train.y.std(ddof=0), "n": np.log(test.y)}[response[0]]
    fit = smf.ols(f"{response} ~ x", train).fit()
    assert c2c.prediction_error(fit, test) == pytest.approx(
        ((truth - fit.predict(test)) ** 2).mean()
    )


def test_naive_has_one_error_rate(small_model):
    rows = {"code": ["A"] * 10, "truth": ["x"] * 9 + ["y"]}
    assert c2c.prediction_error(small_model, rows, "truth", "class_error", method="naive") == 0.5
    assert small_model.score(rows, "truth").overall["accuracy"][0] == 0.5


@pytest.mark.parametrize(
    ("probabilities", "truth"),
    [
        (np.eye(11), list(map(str, range(11)))),
        ({"a": [0.2], "a ": [0.3], "b": [0.5]}, ["b"]),
        ({"": [0.2], "b": [0.8]}, ["b"]),
    ],
)
def test_columns_whose_classes_are_unclear_are_refused(probabilities, truth):
    with pytest.raises(c2c.InputError, match="column"):
        c2c.prediction_error(probabilities, target=truth)

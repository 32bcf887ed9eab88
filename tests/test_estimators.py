"""Users' own classifiers, and what happens when one fails."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import shares
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
)
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import c2c_fast as c2c

# scikit-learn 1.10 replaces C by its inverse.
PENALTY = "alpha" if "alpha" in LogisticRegression().get_params() else "C"


def penalty(c):
    return c if PENALTY == "C" else 1 / c


def classifier(estimator, **options):
    return c2c.Recoder(None, methods={"own": estimator}, **{"features": ["u", "v"], **options})


def test_a_pipeline_gets_the_weights(two_classes):
    frame = two_classes.with_columns(w=pl.col("v").abs() / pl.col("v").abs().mean())
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10))
    ours = shares(classifier(pipeline, weight="w").fit(frame), frame, "own")
    assert not hasattr(pipeline[-1], "coef_")
    matrix = frame.select("u", "v").to_numpy()
    pipeline.fit(matrix, frame["code"], logisticregression__sample_weight=frame["w"])
    assert_allclose(ours, pipeline.predict_proba(matrix).ravel(), atol=1e-6)


def test_a_pipeline_that_encodes_gets_named_columns(two_classes):
    frame = two_classes.with_columns(
        sign=pl.when(pl.col("u") > 1).then(pl.lit("+")).otherwise(pl.lit("-"))
    )
    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["sign"]), remainder="passthrough"),
        LogisticRegression(tol=1e-10),
    )
    ours = shares(classifier(pipeline, features=["v", "sign"]).fit(frame), frame, "own")
    table = frame.select("v", "sign").to_pandas()
    assert_allclose(
        ours, pipeline.fit(table, frame["code"]).predict_proba(table).ravel(), atol=1e-6
    )


def test_class_weights_are_keyed_by_code(two_classes):
    tree = DecisionTreeClassifier(min_samples_split=1000, class_weight={"x": 0, "y": 1})
    assert shares(classifier(tree).fit(two_classes), two_classes.head(1), "own").tolist() == [0, 1]


def test_an_estimator_that_takes_no_weights_warns(two_classes):
    with pytest.warns(c2c.C2CWarning, match="without the survey weights"):
        classifier(KNeighborsClassifier(), weight="w").fit(two_classes.with_columns(w=2))


@pytest.mark.parametrize(
    "estimator", [SVC(), make_pipeline(StandardScaler(), SVC()), OneVsRestClassifier(SVC())]
)
def test_platt_scaling_even_with_rare_and_untrained_classes(two_classes, estimator):
    crosswalk = c2c.Crosswalk({"old": ["A"] * 4, "new": ["rare", "unseen", "x", "y"]})
    train = pl.concat([two_classes, two_classes.head(1).with_columns(code=pl.lit("rare"))])
    rows = pl.DataFrame({"code": ["A", "A"], "u": [-1.0, 2.5]})
    for frame in (two_classes, train):
        model = c2c.Recoder(crosswalk=crosswalk, methods={"own": estimator}, features="u").fit(
            frame
        )
        assert model.predict(rows)["g_new_c2c"].to_list() == ["x", "y"]
        assert shares(model, rows, "own")[[1, 5]].tolist() == [0, 0]


def test_an_estimator_can_use_skills():
    postings = c2c.datasets.postings(900, n_skills=100)
    report = c2c.Recoder(
        "group", methods=[LogisticRegression(**{PENALTY: penalty(0.3)})], skills="skills"
    ).evaluate(postings)
    assert report.best == "LogisticRegression"


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(max_iter=-1),
        RandomForestClassifier(bootstrap=False, oob_score=True),
        LinearRegression(),
    ],
)
def test_a_wrong_parameter_is_never_a_fallback(two_classes, estimator):
    with pytest.raises(c2c.InputError, match=type(estimator).__name__):
        classifier(estimator).fit(two_classes)


class TestFailures:
    """Nine neighbours are more than group A has rows."""

    TRAIN = pl.DataFrame(
        {"g": ["A"] * 4 + ["B"] * 10, "code": list("xxxy" + "xy" * 5), "u": np.arange(14.0)}
    )
    ROWS = pl.DataFrame({"g": ["A", "A", "B"], "u": [0.0] * 3})

    def model(self, **options):
        return c2c.Recoder(
            "g", methods={"own": KNeighborsClassifier(9)}, features="u", **options
        ).fit(self.TRAIN)

    @pytest.mark.parametrize(
        ("on_fail", "expected"), [("freq", 0.75), ("naive", 0.5), ("na", None)]
    )
    def test_the_stand_in_and_one_warning(self, on_fail, expected):
        with pytest.warns(
            c2c.FallbackWarning, match=r"2 rows in 1 group \('A'\): ValueError.*n_neighbors"
        ) as caught:
            pairs = self.model(on_fail=on_fail).expand(self.ROWS)
        assert len(caught) == 1
        assert pairs["wei_own_c2c"].gather([0, 2, 4]).to_list() == [expected, expected, 5 / 9]

    def test_error(self):
        with pytest.raises(c2c.MethodError, match="n_neighbors"):
            self.model(on_fail="error").predict(self.ROWS)

    def test_labels_and_totals(self):
        assert self.model(fail_warn=False).predict(self.ROWS)["method_c2c"].to_list() == [
            "frequency",
            "frequency",
            "own",
        ]
        model = self.model(on_fail="na", fail_warn=False)
        assert model.predict(self.ROWS).row(0)[2:] == (None, None, "failed")
        assert model.totals(self.ROWS).row(-1) == (None, 2)
        assert model.score(self.TRAIN).overall["n_test"].to_list() == [14, 14, 10]

    def test_a_method_that_left_rows_unscored_is_not_the_best(self):
        hard = pl.DataFrame({"g": "A", "code": list("abcdefgh"), "u": np.arange(8.0)})
        rows = pl.concat([hard, self.TRAIN.filter(g="B")])
        recoder = c2c.Recoder(
            "g", methods=[KNeighborsClassifier(9)], features="u", on_fail="na", fail_warn=False
        )
        report = recoder.fit(rows).score(rows)
        assert report.overall.sort("log_loss")["method"][0] == "KNeighborsClassifier" != report.best


@pytest.mark.filterwarnings("ignore:::sklearn")
@pytest.mark.parametrize(
    "estimator",
    [
        VotingClassifier([("a", LogisticRegression())], voting="soft"),
        StackingClassifier([("a", LogisticRegression())]),
        LogisticRegressionCV(),
        GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1]}),
    ],
)
def test_estimators_that_wrap_others_get_the_weights(estimator):
    train = {"code": ["x", "y"] * 100, "w": [9, 1] * 100, "u": np.repeat(np.arange(100) % 2, 2)}
    model = classifier(estimator, features="u", weight="w").fit(train)
    assert shares(model, {"u": [1]}, "own")[0] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        StackingClassifier([("a", LogisticRegression())]),
        GridSearchCV(LogisticRegression(), {PENALTY: [penalty(1e-4), 1]}, scoring="neg_log_loss"),
    ],
)
def test_inner_folds_get_shuffled_rows(estimator):
    random = np.random.default_rng(1)
    level = random.integers(6, size=1000)
    is_x = random.random(1000) < np.linspace(0.2, 0.8, 6)[level]
    train = pl.DataFrame({"code": np.where(is_x, "x", "y"), "edu": level.astype(str)})
    recoder, rows = classifier(estimator, features="edu"), {"edu": list("012345")}
    ours = shares(recoder.fit(train), rows, "own")
    own = (
        CalibratedClassifierCV(estimator, ensemble=False)
        if isinstance(estimator, SVC)
        else estimator
    )
    assert_allclose(
        ours[::2], own.fit(np.eye(6)[level], is_x).predict_proba(np.eye(6))[:, 1], atol=0.05
    )
    assert_allclose(shares(recoder.fit(train.sort("edu")), rows, "own"), ours)


@pytest.mark.parametrize("by_name", [True, False])
def test_a_text_pipeline_gets_titles_that_training_never_saw(by_name, monkeypatch):
    monkeypatch.setattr("c2c_fast.encoding.fields.MAX_LEVELS", 10)
    titles = [f"{job} {number}" for number in range(50) for job in ("staff nurse", "truck driver")]
    train, rows = (
        pl.DataFrame({"t": titles, "code": ["n", "d"] * 50}),
        {"t": ["night nurse", "bus driver"]},
    )
    plain = make_pipeline(TfidfVectorizer(), LogisticRegression(tol=1e-10))
    named = make_pipeline(make_column_transformer((plain[0], "t")), plain[1])
    ours = shares(classifier(named if by_name else plain, features="t").fit(train), rows, "own")
    assert_allclose(
        ours, plain.fit(titles, train["code"]).predict_proba(rows["t"]).ravel(), atol=1e-6
    )


def test_an_estimator_that_cannot_be_hashed(two_classes):
    class Unhashable(LogisticRegression):
        def __eq__(self, other):
            return isinstance(other, Unhashable)

    methods = {"a": Unhashable(), "b": Unhashable(**{PENALTY: penalty(1e-9)})}
    pairs = c2c.Recoder(None, methods=methods, features="u").fit(two_classes).expand({"u": [3.0]})
    assert pairs["wei_a_c2c"][1] > 0.9 > 0.5 > pairs["wei_b_c2c"][1]


@pytest.mark.parametrize("columns", [["u"], [0], slice(0, 1), lambda frame: ["u"]])
def test_only_an_imputers_own_columns_keep_their_missing_values(two_classes, columns):
    frame = two_classes.with_columns(pl.when(pl.col("v").abs() < 1.5).then(pl.col("u", "v")))
    imputer = SimpleImputer(strategy="constant", fill_value=9)
    branches = make_column_transformer((imputer, columns), remainder="passthrough")
    pipeline = make_pipeline(branches, LogisticRegression(tol=1e-10))
    ours = shares(classifier(pipeline).fit(frame), frame.drop_nulls(), "own")
    table = frame.select("u", pl.col("v").fill_null(strategy="mean")).to_pandas()
    expected = pipeline.fit(table, frame["code"]).predict_proba(table.dropna()).ravel()
    assert_allclose(ours, expected, atol=1e-6)


def test_a_pipeline_that_takes_missing_values_gets_them():
    train = {"code": ["x", "x", "y"] * 50, "u": [1.0, 1.0, None] * 50, "v": [0.0] * 150}
    pipeline = make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=30))
    assert shares(classifier(pipeline).fit(train), {"u": [None], "v": [0.0]}, "own")[1] > 0.9


@pytest.mark.parametrize("setting", ["transform_output", "enable_metadata_routing"])
def test_sklearns_settings_reach_the_threads(setting):
    train = {
        "g": list("AABB") * 50,
        "code": list("xyuv") * 50,
        "a": np.arange(200.0),
        "w": [9, 1] * 100,
    }
    with config_context(**{setting: "pandas" if setting == "transform_output" else True}):
        if setting == "transform_output":
            scaling = make_column_transformer((StandardScaler(), ["a"]))
            methods = [make_pipeline(SimpleImputer(), scaling, LogisticRegression())]
        else:
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            logit = LogisticRegression().set_fit_request(sample_weight=True)
            methods = [make_pipeline(scaler, logit), SVC()]
        model = c2c.Recoder("g", methods=methods, features="a", weight="w").fit(train)
    for name in model.methods[2:]:
        assert_allclose(
            shares(model, {"g": ["A", "B"], "a": [99.0] * 2}, name), [0.9, 0.1] * 2, atol=0.03
        )


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(
            make_column_transformer((StandardScaler(), ["v"]), remainder=SimpleImputer()),
            LogisticRegression(),
        ),
        VotingClassifier(
            [
                ("a", make_pipeline(SimpleImputer(), LogisticRegression())),
                ("b", LogisticRegression()),
            ],
            voting="soft",
        ),
        StackingClassifier([("a", LogisticRegression())], RidgeClassifier()),
        GridSearchCV(StackingClassifier([("a", LogisticRegression())]), {"cv": [2]}, cv=2),
    ],
)
def test_nested_estimators_learn_from_rows_with_gaps(two_classes, estimator):
    frame = two_classes.with_columns(pl.when(pl.col("v").abs() < 1.5).then(pl.col("u", "v")))
    model = classifier(estimator).fit(frame)
    assert model.predict({"u": [-1.0, 3.0], "v": [None, 0.0]})["g_new_c2c"].to_list() == ["x", "y"]


def test_raw_features_keep_their_types():
    def check(frame):
        assert [str(each) for each in frame.dtypes][:2] == ["int64", "bool"]
        return frame[["n", "b"]]

    train = {"code": ["x", "y"] * 9, "n": [1, 2] * 9, "b": [True] * 18, "^t$": ["a"] * 18}
    branches = make_column_transformer((FunctionTransformer(check), ["n", "b", "^t$"]))
    model = classifier(
        make_pipeline(branches, LogisticRegression()), features=["n", "b", "^t$"]
    ).fit(train)
    assert model.predict(train)["g_new_c2c"].to_list() == train["code"]


def test_a_union_of_vectorisers_gets_the_texts():
    pipeline = make_pipeline(make_union(TfidfVectorizer(), TfidfVectorizer()), LogisticRegression())
    model = classifier(pipeline, features="t").fit(
        {"t": ["staff nurse", "van driver"], "code": ["n", "d"]}
    )
    assert model.predict({"t": ["night nurse"]})["g_new_c2c"][0] == "n"

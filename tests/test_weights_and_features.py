"""Survey weights, odd features, and settings that are wrong."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import EVIDENCE, make_study, shares
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import c2c_fast as c2c

A = pl.DataFrame({"code": ["A"]})


def test_weights_are_real_numbers(small):
    train = {"code": list("xxxy"), "w": [0.9, 0.9, 0.9, 1.0]}
    model = c2c.Recoder(crosswalk=small, methods=[], weight="w").fit(train)
    assert_allclose(shares(model, A, "freq"), [2.7 / 3.7, 1 / 3.7])


def test_huge_weights_cost_nothing(small):
    model = c2c.Recoder(crosswalk=small, methods=[], weight="w").fit(
        {"code": list("xxy"), "w": [1e15, 2e15, 1e15]}
    )
    assert_allclose(shares(model, A, "freq"), [0.75, 0.25])


@pytest.mark.parametrize("method", ["lda", "nb", "knn", "rf", "auto"])
def test_models_use_the_weights(small, method):
    train = {"code": ["x", "y"] * 200, "w": [9, 1] * 200, "u": np.repeat([0.0, 1.0], 200)}
    model = c2c.Recoder(crosswalk=small, methods=method, features="u", weight="w").fit(train)
    assert_allclose(shares(model, A.with_columns(u=1.0), method), [0.9, 0.1], atol=0.02)


@pytest.mark.parametrize(
    "weights", [[-1.0, 2], [np.nan, 1], [None, 1], [0, 0], [np.inf, 1], ["1", "2"]]
)
def test_bad_weights_name_their_column(small, weights):
    with pytest.raises(c2c.InputError, match="'heft'"):
        c2c.Recoder(crosswalk=small, weight="heft").fit({"code": ["x", "y"], "heft": weights})


def test_counts_replace_the_training_rows(small):
    for counts in ({"x": 1, "y": 3}, pl.DataFrame({"c": ["y", "x"], "n": [0.75, 0.25]})):
        model = c2c.Recoder(crosswalk=small).fit(None, counts=counts)
        assert_allclose(shares(model, A, "freq"), [0.25, 0.75])


def test_the_users_columns_are_untouched(small):
    train = {"code": list("xxyy"), "s": list("uuvv")}
    rows = pl.DataFrame({"code": ["A"], "s": ["v"], "s_u": ["mine"], "^a.*$": [1], "*": [2]})
    result = (
        c2c.Recoder(crosswalk=small, methods=["lda", "nb"], features="s").fit(train).predict(rows)
    )
    assert result.row(0)[:6] == ("A", "v", "mine", 1, 2, "y")


def test_a_feature_that_changes_type_is_an_error(small, two_classes):
    model = c2c.Recoder(crosswalk=small, methods="lda", features="u").fit(two_classes)
    with pytest.raises(c2c.InputError, match=r"'u' is String.*Float64"):
        model.predict(A.with_columns(u=pl.lit("1")))


def test_infinite_features_are_an_error(small, two_classes):
    with pytest.raises(c2c.InputError, match=r"'u'.*inf"):
        c2c.Recoder(crosswalk=small, features="u").fit(two_classes.with_columns(u=-np.inf))


@pytest.mark.parametrize("method", ["lda", "nb", "knn", "rf"])
def test_a_row_with_no_evidence_takes_the_frequencies(small, two_classes, method):
    model = c2c.Recoder(crosswalk=small, methods=method, features=["u", "v"]).fit(two_classes)
    rows = pl.DataFrame(
        {"code": ["A", "A"], "u": [np.nan, 3.0], "v": pl.Series([None, None], dtype=pl.String)}
    )
    assert model.predict(rows)["method_c2c"].to_list() == ["frequency", method]
    assert_allclose(shares(model, rows, method)[:2], shares(model, rows, "freq")[:2])


@pytest.mark.parametrize("method", ["lda", "nb", "knn"])
def test_offsets_and_constants_change_nothing(small, two_classes, method):
    def fitted(frame, features):
        model = c2c.Recoder(crosswalk=small, methods=method, features=features).fit(frame)
        return shares(model, frame.with_columns(code=pl.lit("A")), method)

    moved = two_classes.with_columns(u=pl.col("u") + 1e8, same=0.1)
    assert_allclose(fitted(moved, ["same", "u"]), fitted(two_classes, ["u"]), atol=1e-6)


def test_lda_ignores_a_collinear_feature_and_agrees_with_sklearn_on_levels(two_classes):
    frame = two_classes.with_columns(
        twice=2 * pl.col("u"), band=(pl.col("v") + pl.col("u")).clip(-1, 2).round().cast(pl.String)
    )
    model = c2c.Recoder(None, methods="lda", features=["u", "twice", "band"]).fit(frame)
    matrix = frame.select("u", "band").to_dummies("band", drop_first=True).to_numpy()
    theirs = LinearDiscriminantAnalysis().fit(matrix, frame["code"]).predict_proba(matrix)
    assert_allclose(shares(model, frame, "lda"), theirs.ravel(), atol=2e-3)


@pytest.mark.parametrize("method", ["lda", "nb"])
def test_a_feature_that_is_constant_within_classes_separates_them(small, method):
    train = {"code": ["x"] * 20 + ["y"] * 20, "u": [0.0] * 20 + [1.0] * 20}
    model = c2c.Recoder(crosswalk=small, methods=method, features="u").fit(train)
    assert shares(model, A.with_columns(u=1.0), method)[1] > 0.99


def test_a_single_candidate_needs_no_training_rows(small, two_classes):
    model = c2c.Recoder(crosswalk=small, methods="lda", features="u", on_fail="error").fit(
        two_classes
    )
    assert model.predict({"code": ["B"], "u": [0.0]}).row(0)[2:] == ("z", 1, "single_candidate")


def test_two_methods_of_one_kind_need_names(small, two_classes):
    with pytest.raises(c2c.InputError, match="Give them names"):
        c2c.Recoder(crosswalk=small, methods=[c2c.KNN(1), c2c.KNN(5)], features="u")
    model = c2c.Recoder(
        crosswalk=small, methods={"one": c2c.KNN(1), "five": c2c.KNN(5)}, features="u"
    ).fit(two_classes)
    assert model.expand(A.with_columns(u=1.0)).columns[-2:] == ["wei_one_c2c", "wei_five_c2c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["lad"]}, "Did you mean 'lda'"),
        ({"methods": ["lda"]}, "needs `features`"),
        ({"methods": ["cosine"]}, "needs `skills`"),
        ({"methods": [c2c.LDA]}, "instance"),
        ({"methods": {"freq": "naive"}}, "kept for the baseline"),
        ({"methods": ["share"]}, "published shares"),
        ({"direction": "back"}, "'backward'"),
        ({"on_fail": "skip"}, "on_fail"),
        ({"features": ["code"]}, "give the answer away"),
        ({"features": ["U"]}, "no column 'U'.*Did you mean 'u'"),
        ({"skills": "u"}, "list per row"),
        ({"min_support": 1000}, "min_support"),
        ({"crosswalk": None}, "no crosswalk"),
        ({"crosswalk": {"old": ["A"], "new": ["x"]}}, "must be a Crosswalk"),
    ],
)
def test_wrong_settings_say_what_to_do(small, two_classes, options, message):
    with pytest.raises(c2c.InputError, match=message):
        c2c.Recoder(**{"crosswalk": small, **options}).fit(two_classes)


@pytest.mark.parametrize(
    "make",
    [
        lambda: c2c.KNN(0),
        lambda: c2c.RandomForest(2.5),
        lambda: c2c.Centroid(smooth_alpha=0),
        lambda: c2c.Centroid("cos"),
    ],
)
def test_a_wrong_parameter_is_an_error(make):
    with pytest.raises(c2c.InputError, match="must be"):
        make()


@pytest.mark.parametrize("odd", ["^c.*$", "*", "group_c2c", "weight", "rows", "by 0", "a b.c"])
def test_any_column_may_have_any_name(odd):
    crosswalk, train, rows = make_study(n_rows=200)
    waves = pl.concat([rows.drop("truth").with_columns(year=1), train.with_columns(year=2)])

    def results(column):
        def name(own):
            return odd if own == column else own

        a, b, both = (each.rename({column: odd}, strict=False) for each in (train, rows, waves))
        options = {role: name(own) for role, own in EVIDENCE.items() if role != "features"}
        options |= {"features": [name("u"), name("place")], "methods": ["nb", "cosine"]}
        recoder = c2c.Recoder(name("code"), name("code"), crosswalk, **options)
        model = recoder.fit(a, b)
        tables = [
            model.draw(b.lazy()).collect(),
            model.totals(b, name("flag"), name("v")),
            model.score(b, name("truth")).overall,
            recoder.evaluate(a).overall,
            c2c.prune(model.expand(b)),
            c2c.harmonize(both, name("code"), name("year"), {2: crosswalk}, panel=True, **options),
        ]
        return [table.rename({odd: column}, strict=False) for table in tables]

    expected = results("none")
    for column in [*rows.columns, "year"]:
        for ours, plain in zip(results(column), expected, strict=True):
            assert_frame_equal(ours, plain)


@pytest.mark.parametrize("method", ["lda", "nb", "knn", "rf", "cosine", "skill_knn", GaussianNB()])
def test_with_counts_a_row_without_evidence_still_takes_freq(small, two_classes, method):
    train = two_classes.with_columns(s=pl.concat_list("code"))
    recoder = c2c.Recoder(crosswalk=small, methods={"m": method}, features="u", skills="s")
    model = recoder.fit(train, counts={"x": 99, "y": 1})
    rows = {"code": ["A", "A"], "u": [None, 3.0], "s": [[], ["y"]]}
    assert model.predict(rows).row(0)[3:] == ("x", 0.99, "frequency")
    assert shares(model, rows, "m")[2] < 0.7
    assert model.explain(rows)["score"].exp()[0] == pytest.approx(0.99)


def test_a_set_of_methods_is_refused(small):
    with pytest.raises(c2c.InputError, match="a set has no first"):
        c2c.Recoder(crosswalk=small, methods={"freq", "naive"})

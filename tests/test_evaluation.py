import html.parser
import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import EVIDENCE, make_study
from sklearn import metrics

import c2c_fast as c2c

CROSSWALK, TRAIN, ROWS = make_study()


def test_metrics_agree_with_sklearn(two_classes):
    frame = two_classes.with_columns(test=pl.int_range(400) % 4 == 0, w=pl.col("v").abs())
    recoder = c2c.Recoder(None, methods="lda", features="u", weight="w")
    ours = recoder.evaluate(frame, split="test").overall.filter(method="lda").row(0, named=True)
    test = frame.filter("test")
    p = (
        recoder.fit(frame.filter(~pl.col("test")))
        .expand(test)["wei_lda_c2c"]
        .to_numpy()
        .reshape(-1, 2)
    )
    truth, weight = (test["code"] == "y").to_numpy(), test["w"].to_numpy()
    brier = metrics.brier_score_loss(truth, p[:, 1], sample_weight=weight)
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(truth, p, sample_weight=weight))
    assert ours["accuracy"] == pytest.approx(
        metrics.accuracy_score(truth, p[:, 1] > 0.5, sample_weight=weight)
    )
    assert (ours["brier"], ours["brier_multi"]) == pytest.approx((brier, 2 * brier))
    assert ours["totals_error"] == pytest.approx(abs(np.average(p[:, 1] - truth, weights=weight)))


def test_skipped_groups_give_their_reason():
    old = [
        "one",
        "few",
        "few",
        "lone",
        "lone",
        "untested",
        "untested",
        "thin",
        "thin",
        "ok",
        "ok",
        "dead",
    ]
    crosswalk = c2c.Crosswalk({"old": old, "new": [*"abcdefghijk", None]})
    rows = pl.DataFrame(
        {
            "code": list("aaaaa" + "bc" + "ddddd" + "fffgg" + "hhhii" + "jjjkkk"),
            "test": [False] * 21 + [True] + [False] * 5 + [True],
        }
    )
    report = c2c.Recoder(crosswalk=crosswalk, methods=[]).evaluate(rows, split="test")
    assert dict(report.groups.filter(method="freq").select("group", "status").rows()) == {
        "one": "one candidate",
        "few": "fewer than 5 rows",
        "lone": "one candidate observed",
        "untested": "no test rows",
        "thin": "fewer than 5 training rows",
        "dead": "no counterpart",
        "ok": "ok",
    }
    naive = report.groups.filter(method="naive").drop_nulls("log_loss")
    assert naive.select("group", "log_loss").rows() == [
        (g, math.log(2)) for g in ("ok", "thin", "untested")
    ]
    assert report.summary["skipped"].to_list() == pytest.approx([4 / 7, 6 / 7])


def test_nothing_to_score_is_said_plainly(small):
    report = c2c.Recoder(crosswalk=small).evaluate({"code": list("xyz")})
    assert report.recommended is None
    assert "No group could be scored" in str(report)
    assert "No group could be scored" in report.to_html()


def test_folds_test_each_row_once_and_repeats_pool(two_classes):
    recoder = c2c.Recoder(None, methods=[])
    assert recoder.evaluate(two_classes, folds=4).groups.select("n_train", "n_test").row(0) == (
        300,
        400,
    )
    assert recoder.evaluate(two_classes, folds=4, repeats=3).groups["n_test"][0] == 1200


def test_the_seed_sets_the_split(two_classes):
    first, again, other = (
        c2c.Recoder(None, methods=[], seed=s).evaluate(two_classes).overall for s in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_an_id_stays_on_one_side():
    random = np.random.default_rng(0)
    people = pl.DataFrame(
        {"id": range(300), "code": random.choice(list("abcde"), 300), "u": random.random(300)}
    )
    panel = pl.concat([people] * 3)

    def accuracy(**options):
        recoder = c2c.Recoder(None, methods=[c2c.KNN(1)], features="u", **options)
        return recoder.evaluate(panel, folds=5).overall["accuracy"][-1]

    assert accuracy(id="id") < 0.3 < 0.8 < accuracy()
    with pytest.raises(c2c.InputError, match="both sides"):
        c2c.Recoder(None, id="id").evaluate(
            panel.with_columns(t=pl.int_range(900) < 100), split="t"
        )


def test_evaluation_equals_a_fit_that_never_saw_the_test_rows():
    dual = make_study(n_rows=2400).rows.with_columns(test=pl.col("id") % 3 == 0)
    strangers = (
        dual.filter("test")
        .head(20)
        .with_columns(truth=pl.lit("c99"), place=pl.lit("far"), skills=pl.lit(["odd"]))
    )
    dual = pl.concat([dual, strangers]).filter(pl.col("code") != "G0")
    recoder = c2c.Recoder("code", "truth", methods=["auto", "nb", "balassa_cosine"], **EVIDENCE)
    scored = recoder.fit(dual.filter(~pl.col("test"))).score(dual.filter("test")).overall
    evaluated = recoder.evaluate(dual, split="test").overall
    assert scored["zero_rate"].min() > 0
    assert_allclose(evaluated.drop("method"), scored.drop("method"), atol=1e-7)


def test_standard_errors_cluster_by_id(two_classes):
    people = two_classes.with_row_index("id")
    model = c2c.Recoder(None, methods="lda", features="u", id="id").fit(people)
    pairs = model.expand(people).filter(pl.col("code") == pl.col("g_new_c2c"))
    gaps = pairs["wei_freq_c2c"].log() - pairs["wei_lda_c2c"].log()
    for rows in (people, pl.concat([people] * 4)):
        ours = model.score(rows).overall.select("log_loss_diff", "log_loss_se").row(-1)
        assert ours == pytest.approx((gaps.mean(), gaps.std() / 20), rel=1e-5)


def test_score_skips_nothing(small):
    model = c2c.Recoder(crosswalk=small, methods=[]).fit({"code": list("xxxyz")})
    with pytest.warns(c2c.UnmatchedWarning):
        report = model.score(
            {"code": list("ABQAA"), "known": ["x", "z", "x", "w", None]}, truth="known"
        )
    freq = report.overall.filter(method="freq").row(0, named=True)
    assert (freq["n_test"], freq["accuracy"], freq["zero_rate"]) == (4, 0.5, 0.5)
    assert freq["totals_error"] == pytest.approx((0.5 + 0.5 + 1 + 1) / 2 / 4)
    assert "1 of 5 rows have no true code" in report.notes[0]


def test_a_crosswalk_alone_does_not_judge_priors():
    report = c2c.Recoder(crosswalk=CROSSWALK, methods=["balanced", "share", "auto"]).evaluate(TRAIN)
    assert report.overall["method"].to_list() == ["naive", "freq", "auto"]
    assert "'balanced', 'share' was left out" in " ".join(report.notes)


def test_the_recommendation_is_the_simplest_good_method(two_classes):
    def report(feature):
        return c2c.Recoder(None, methods=["lda", c2c.KNN(1)], features=feature).evaluate(
            two_classes, folds=5
        )

    assert (report("u").recommended, report("v").recommended) == ("lda", "freq")
    assert "knn did no better than naive" in report("v").recommendation


def test_the_printed_report_has_every_section():
    printed = str(c2c.Recoder(crosswalk=CROSSWALK, methods="lda", **EVIDENCE).evaluate(TRAIN))
    for title in (
        "ACCURACY",
        "BRIER SCORE",
        "MEAN P(TRUE CLASS)",
        "vs BASELINES",
        "SKIPPED GROUPS",
        "PROPER SCORES",
    ):
        assert title in printed


def test_the_page_is_self_contained_and_keeps_text_as_text(two_classes, tmp_path):
    odd = "<script>alert(1)</script>{{7*7}}&"
    frame = two_classes.with_columns(group=pl.lit(odd))
    report = c2c.Recoder("group", methods={"<img src=x>": "lda"}, features="u").evaluate(frame)
    report.write_html(tmp_path / "report.html")
    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert tags.count("svg") == 5
    assert not {"script", "img", "link", "src", "href"} & set(tags)
    assert odd in texts
    assert report._repr_html_().startswith("<iframe sandbox")


@pytest.mark.parametrize(
    "options",
    [{"test_prop": 1}, {"folds": 1}, {"repeats": 0}, {"split": "u"}, {"split": "u", "folds": 2}],
)
def test_wrong_splits_are_refused(two_classes, options):
    with pytest.raises(c2c.InputError):
        c2c.Recoder(None).evaluate(two_classes, **options)


def dual_coded(n_rows, seed):
    random = np.random.default_rng(seed)
    group = random.integers(150, size=n_rows)
    return pl.DataFrame({"old": group, "new": 3 * group + random.integers(3, size=n_rows)})


@pytest.mark.filterwarnings("ignore::c2c_fast.UnmatchedWarning")
def test_the_totals_error_of_folds_is_that_of_new_rows_and_every_row_is_scored():
    recoder, rows = c2c.Recoder("old", "new"), dual_coded(1000, 0)
    report = recoder.evaluate(rows, folds=5)
    assert report.overall["n_test"].to_list() == [1000] * 3
    assert report.groups.filter(status="fewer than 5 rows")["accuracy"].is_null().all()
    true = recoder.fit(rows).score(dual_coded(100_000, 1)).overall["totals_error"]
    assert_allclose(report.overall["totals_error"][1:], true[1:], rtol=0.2)


def test_a_crosswalk_alone_gives_no_totals_error(small, two_classes):
    report = c2c.Recoder(crosswalk=small, features="u").evaluate(two_classes)
    assert report.overall["totals_error"].count() == 0
    assert "totals_error" not in str(report)
    assert "Totals error" not in report.to_html()


def test_a_report_shows_no_backticks(small):
    train = {"code": [*"xy" * 30, "q"]}
    report = c2c.Recoder(crosswalk=small).evaluate(train)
    assert "`min_support`" in " ".join(report.notes)
    assert "`" not in str(report) + report.to_html()
    assert "<code>min_support</code>" in report.to_html()

"""The priors, and the default method."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import EVIDENCE, SURVEY_FEATURES, make_study, repeated, shares

import c2c_fast as c2c
from c2c_fast.fit.plan import fit_sources
from c2c_fast.parallel.partitions import InMemory, Source

SHARED = pl.DataFrame({"old": list("AAB"), "new": list("xyy"), "rate": [0.6, 0.4, 1]})
A = {"code": ["A"]}


def test_balanced_recovers_what_the_totals_force():
    old = repeated(A=10_000, B=90_000)
    model = c2c.Recoder(crosswalk=c2c.Crosswalk(SHARED), methods=["auto", "balanced"]).fit(
        repeated(x=9000, y=91_000), old
    )
    total_of_x = {name: model.totals(old, method=name)["n_c2c"][0] for name in model.methods}
    assert total_of_x["freq"] == pytest.approx(900)
    assert total_of_x["balanced"] == pytest.approx(9000, rel=0.05)
    assert total_of_x["auto"] == pytest.approx(9000, rel=0.1)


def test_balanced_without_source_counts_divides_equally_and_says_so():
    model = c2c.Recoder(crosswalk=c2c.Crosswalk(SHARED), methods="balanced").fit(
        repeated(x=10, y=40)
    )
    assert shares(model, A, "balanced")[0] == pytest.approx(10.5 / (10.5 + 40.5 / 2))
    assert "apply_to" in model.notes[0]


def test_a_group_that_shares_no_candidate_keeps_its_frequencies():
    crosswalk = c2c.Crosswalk({"old": list("AABCC"), "new": list("xyyuv")})
    model = c2c.Recoder(crosswalk=crosswalk, methods="balanced").fit(
        repeated(x=9, y=9, u=1, v=30), repeated(A=5, B=5, C=500)
    )
    assert_allclose(shares(model, {"code": ["C"]}, "balanced"), [1.5 / 32, 30.5 / 32])


def test_auto_weighs_published_shares_against_counts():
    crosswalk = c2c.Crosswalk(SHARED, share="rate")
    published = c2c.Recoder(crosswalk=crosswalk, methods=["auto", "share"]).fit(repeated(x=1, y=99))
    assert_allclose(shares(published, A, "share"), [0.6, 0.4])
    assert 0.55 < shares(published, A, "auto")[0] < 0.599
    dual = c2c.Recoder("code", "new", crosswalk).fit(
        {"code": ["A"] * 200, "new": ["x"] * 20 + ["y"] * 180}
    )
    assert_allclose(shares(dual, A, "auto"), [0.1, 0.9], atol=0.01)
    assert ("published shares" in published.notes[-1], "dual-coded" in dual.notes[-1]) == (
        True,
        True,
    )


def test_auto_turns_rates_round_for_the_other_direction():
    model = c2c.Recoder(crosswalk=c2c.Crosswalk(SHARED, share="rate"), direction="forward").fit(
        repeated(A=9000, B=1000)
    )
    assert shares(model, {"code": ["y"]}, "auto")[0] == pytest.approx(3600 / 4600, abs=1e-3)


@pytest.mark.parametrize("drift", [0, 0.3, 1])
def test_auto_is_no_worse_than_freq_when_the_waves_drift(drift):
    random = np.random.default_rng(0)
    old = np.repeat(np.arange(100), 4)
    links = pl.DataFrame(
        {"old": old, "new": (2 * old + random.integers(6, size=400)) % 200}
    ).unique(maintain_order=True)
    before = random.gamma(1, 1, links.height)
    after = before * random.lognormal(0, drift, 100)[links["old"]]
    rows, train = (
        links[random.choice(links.height, 20_000, p=p / p.sum())] for p in (before, after)
    )
    model = c2c.Recoder("old", "new", c2c.Crosswalk(links)).fit(train.drop("old"), rows)
    assert model.score(rows).overall["log_loss_diff"][-1] < 0


def test_useless_features_leave_the_prior():
    crosswalk, train, rows = make_study(n_rows=2000)
    noisy = train.with_columns(train.select("u", "v", "place", "skills").reverse())
    with_noise = c2c.Recoder(
        crosswalk=crosswalk, features=["u", "v", "place"], skills="skills"
    ).fit(noisy)
    assert_allclose(
        shares(with_noise, rows, "auto"),
        shares(c2c.Recoder(crosswalk=crosswalk).fit(train), rows, "auto"),
    )
    assert "did not help" in with_noise.notes[-1]


def test_no_candidate_gets_zero_even_with_perfect_evidence():
    crosswalk = c2c.Crosswalk({"old": ["A"] * 3, "new": list("xyz")})
    model = c2c.Recoder(crosswalk=crosswalk, features="u").fit(
        {"code": ["x", "y"] * 500, "u": [0.0, 1.0] * 500}
    )
    x, y, z = shares(model, {"code": ["A"], "u": [1e9]}, "auto")
    assert y > 0.99 > 1e-3 > max(x, z) >= min(x, z) > 1e-6


def test_auto_explains_itself_and_says_when_it_sampled():
    crosswalk, train, rows = make_study(n_rows=2000)
    model = c2c.Recoder(crosswalk=crosswalk, methods=[c2c.Auto(sample_rows=500)], **EVIDENCE).fit(
        train
    )
    terms = model.explain(rows)
    assert_allclose(
        terms.select("prior", "features", "skills", "floor").sum_horizontal(), terms["score"]
    )
    assert_allclose(
        terms.select(
            pl.col("score").exp() / pl.col("score").exp().sum().over("index_c2c")
        ).to_series(),
        terms["probability"],
    )
    assert "on a sample of" in model.notes[-1]


def test_auto_keeps_no_training_row(tmp_path):
    def size(n_rows):
        crosswalk, train, _ = make_study(n_rows=n_rows)
        c2c.Recoder(crosswalk=crosswalk, **EVIDENCE).fit(train).save(tmp_path / "m")
        return (tmp_path / "m").stat().st_size

    assert size(4000) < 1.1 * size(1000)


def test_auto_leads_on_the_sample_survey(trans):
    recoder = c2c.Recoder(
        crosswalk=trans, methods=["auto", "lda", "nb", "knn"], features=SURVEY_FEATURES
    )
    overall = recoder.evaluate(c2c.datasets.occup().filter(pl.col("year") >= 2010), folds=5).overall
    log_loss = dict(overall.select("method", "log_loss").rows())
    assert log_loss["auto"] < 0.94 * log_loss["freq"]
    assert overall.sort("brier_multi")["method"][0] == "auto"


def test_auto_leads_on_skills():
    recoder = c2c.Recoder(
        "group", methods=["auto", "cosine", "multinomial_nb", "skill_knn"], skills="skills"
    )
    report = recoder.evaluate(c2c.datasets.postings(6000), folds=3)
    auto = report.overall.filter(method="auto").row(0, named=True)
    assert report.best == "auto"
    assert abs(auto["confidence"] - auto["accuracy"]) < 0.05


@pytest.mark.parametrize("oddity", ["uneven weights", "persons", "copies"])
def test_noise_is_not_trusted_when_rows_are_not_independent(oddity):
    def is_fooled(seed):
        random = np.random.default_rng(seed)
        rows = pl.DataFrame(random.normal(size=(400, 4))).with_row_index("id")
        features, options = rows.columns[1:], {"id": "id"} if oddity == "persons" else {}
        rows = pl.concat([rows.with_columns(code=random.integers(5, size=400))] * 4)
        if oddity == "uneven weights":
            rows = rows.with_columns(
                code=random.integers(5, size=1600), w=random.lognormal(0, 1.5, 1600)
            )
            options = {"weight": "w"}
        return (
            "did not help"
            not in c2c.Recoder(None, features=features, **options).fit(rows).notes[-1]
        )

    assert sum(map(is_fooled, range(10))) <= 1


def test_results_keep_their_form_when_the_evidence_is_useless(two_classes):
    model, blank = c2c.Recoder(None, features="v").fit(two_classes), {"v": [None]}
    assert "did not help" in model.notes[-1]
    assert model.predict(blank)["method_c2c"].to_list() == ["frequency"]
    assert model.explain(blank).columns[-4:] == ["prior", "features", "skills", "floor"]


def test_counts_do_not_displace_dual_coded_rows():
    dual = {"old": ["A"] * 100 + ["B"] * 100, "new": ["x"] * 90 + ["y"] * 100 + ["x"] * 10}
    model = c2c.Recoder("old", "new").fit(dual, counts={"x": 50, "y": 50})
    assert shares(model, {"old": ["A"]}, "auto")[0] == pytest.approx(0.9, abs=0.01)


def test_counts_may_be_fractional_or_shares(small):
    def share_of_x(counts):
        return shares(c2c.Recoder(crosswalk=small).fit(counts=counts), A, "auto")[0]

    assert share_of_x({"x": 1.0001, "y": 9}) == pytest.approx(
        share_of_x({"x": 1, "y": 9}), abs=1e-4
    )
    assert share_of_x({"x": 0.1, "y": 0.9}) == pytest.approx(0.1, abs=1e-4)
    for count in ("many", None):
        with pytest.raises(c2c.InputError, match="'count'"):
            share_of_x({"x": count, "y": 2})


@pytest.mark.parametrize("id", [None, "id"])
def test_the_sample_of_repeated_rows_ignores_their_order_and_parts(id):
    crosswalk, train, rows = make_study(n_rows=3000)
    train = train.with_columns(pl.col("u").round(), pl.col("id") % 700)
    recoder = c2c.Recoder(
        crosswalk=crosswalk, methods=[c2c.Auto(sample_rows=500)], features=["u", "flag"], id=id
    )

    def fitted(frame, n_rows):
        parts = Source(frame.schema, lambda _: InMemory(list(frame.iter_slices(n_rows))))
        return shares(c2c.Model.of(fit_sources(recoder, parts, None)), rows, "auto")

    assert_allclose(fitted(train.sort("code", "u"), 400), fitted(train, 3000), atol=1e-9)

"""`Model.estimate` against svy, hand computations and simulated populations."""

import json

import numpy as np
import polars as pl
import pytest
import svy
from commands import run
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import EVIDENCE, make_study, make_waves, repeated
from sklearn.linear_model import LogisticRegression

import c2c_fast as c2c
from benches.coverage import covered_coefficients, covered_figures, make_world

CROSSWALK, TRAIN, ROWS = make_study(n_rows=1600)
ROWS = ROWS.with_columns(
    stratum=pl.col("id") % 3,
    psu=pl.col("id") % 7,
    **{
        f"rep{at}": ROWS["w"] * np.random.default_rng(at).choice([0.3, 1.7], ROWS.height)
        for at in range(1, 9)
    },
)
SAMPLING = (pl.col("se") ** 2 - pl.col("se_recoding") ** 2).clip(0).sqrt()
DESIGNS = {
    "simple": {},
    "strata": {"strata": "stratum"},
    "clusters": {"cluster": "psu"},
    "both": {"strata": "stratum", "cluster": "psu"},
    "replicates": {"replicates": "rep*", "replicate_scale": 1 / 8},
}
SPLIT = c2c.Crosswalk({"old": list("AAB"), "new": list("xyz")})


@pytest.fixture(scope="module", params=[{"weight": "w"}, EVIDENCE], ids=["prior", "evidence"])
def model(request):
    return c2c.Recoder(crosswalk=CROSSWALK, **request.param).fit(TRAIN, ROWS)


def figure(table, statistic, code):
    return table.filter(statistic=statistic, g_new_c2c=code).row(0, named=True)


@pytest.mark.parametrize("name", DESIGNS)
def test_with_the_model_held_fixed_it_agrees_with_svy(model, name, small_blocks):
    design, rows = DESIGNS[name], ROWS.with_columns(pl.col("flag").fill_null(False))
    ours = model.estimate(rows, "flag", "v", **design)
    pairs = model.expand(rows).with_columns(
        pl.col(r"^w$|^rep\d$") * pl.col("wei_auto_c2c"), one=1.0, code=pl.col("g_new_c2c")
    )
    replicates = svy.BootstrapWgts(prefix="rep", n_reps=8) if name == "replicates" else None
    psu, method = design.get("cluster", "id"), "replication" if replicates else "taylor"
    sample = svy.Sample(
        pairs.select(pl.col(r"^rep\d$"), "w", "one", "code", "flag", "v", "stratum", psu),
        svy.Design(wgt="w", stratum=design.get("strata"), psu=psu, rep_wgts=replicates),
    ).estimation
    for flag in (False, True):
        options = {"where": svy.col("flag") == flag, "method": method, "drop_nulls": True}
        for statistic, theirs in {
            "count": sample.total("one", by="code", **options),
            "share": sample.prop("code", **options),
            "total": sample.total("v", by="code", **options),
            "mean": sample.mean("v", by="code", **options),
        }.items():
            own = ours.filter(flag=flag, statistic=statistic).select("estimate", SAMPLING)
            assert_allclose(own, theirs.to_polars().sort("code").select("est", "se"), rtol=1e-6)


@pytest.mark.parametrize("options", [*DESIGNS.values(), {"census": True}])
def test_streams_row_order_and_saving_change_nothing(model, options, small_blocks, tmp_path):
    expected = model.estimate(ROWS, "place", ["u", "v"], **options)
    model.save(tmp_path / "model")
    shuffled = ROWS.sample(fraction=1, shuffle=True, seed=0).lazy()
    found = c2c.load(tmp_path / "model").estimate(shuffled, "place", ["u", "v"], **options)
    assert_frame_equal(found.collect(), expected, rel_tol=1e-6, abs_tol=1e-4)
    bounded = expected.drop_nulls(["low", "high"])
    assert bounded["estimate"].is_between(bounded["low"], bounded["high"]).all()
    assert expected.filter(pl.col("variable").ne_missing("u"))["low"].min() >= 0
    assert expected.filter(statistic="share")["high"].max() <= 1


def test_an_id_clusters_by_default():
    model = c2c.Recoder(crosswalk=CROSSWALK, id="id").fit(TRAIN, ROWS)
    panel = pl.concat([ROWS] * 4)
    for census in (False, True):
        once = model.estimate(ROWS, values="v", census=census).filter(statistic="share")
        for rows in (panel, panel.lazy()):
            found = model.estimate(rows, values="v", census=census).lazy().collect()
            assert_frame_equal(found.filter(statistic="share"), once)
    unknown = model.estimate(panel.with_columns(id=None))
    assert_frame_equal(unknown, model.estimate(panel.drop("id")))


class TestASplit:
    """A splits in two. Without drift, its share is known as a binomial one of 400 rows is."""

    TRAIN = repeated(x=300, y=100, z=400)
    ROWS = repeated(A=1000, B=1000)
    MODEL_ERROR = np.sqrt(0.75 * 0.25 / 400)

    def fit(self, train=TRAIN, **options):
        return c2c.Recoder(crosswalk=SPLIT, methods=c2c.Auto(drift=0), **options).fit(train)

    def test_a_sample(self):
        table = self.fit().estimate(self.ROWS)
        assert figure(table, "count", "x")["se_recoding"] == pytest.approx(
            1000 * self.MODEL_ERROR, rel=0.1
        )
        certain = figure(table, "share", "z")
        assert certain["se_recoding"] == 0
        assert certain["se"] == pytest.approx(np.sqrt(0.25 / 1999))
        assert certain["high"] - certain["low"] == pytest.approx(3.922 * certain["se"], rel=1e-3)
        narrow = figure(self.fit().estimate(self.ROWS, confidence=0.5), "share", "z")
        assert narrow["high"] - narrow["low"] == pytest.approx(1.349 * certain["se"], rel=1e-3)

    def test_a_census_adds_the_chance_of_which_row_has_which_code(self):
        sample, census = (self.fit().estimate(self.ROWS, census=own) for own in (False, True))
        share = figure(census, "count", "x")["estimate"] / 1000
        chance = figure(census, "count", "x")["se"] ** 2
        chance -= figure(sample, "count", "x")["se_recoding"] ** 2
        assert chance == pytest.approx(1000 * share * (1 - share))
        assert census["se"].equals(census["se_recoding"])
        assert [figure(census, "count", "z")[end] for end in ("low", "high")] == [1000, 1000]
        assert figure(self.fit().estimate({"code": ["A"]}, census=True), "count", "x")["high"] == 1

    def test_a_table_of_sums_is_the_census_that_it_stands_for(self):
        model = self.fit(pl.DataFrame(self.TRAIN).with_columns(n=1), weight="n")
        rows = pl.DataFrame(self.ROWS).with_columns(n=1)
        found = model.estimate({"code": ["A", "B"], "n": [1000, 1000]})
        assert_frame_equal(found, model.estimate(rows, census=True))

    def test_a_sample_of_equal_quotas_is_no_table(self):
        model = self.fit(pl.DataFrame(self.TRAIN).with_columns(n=1), weight="n")
        rows = self.ROWS | {"n": np.random.default_rng(0).uniform(1, 3, 2000)}
        assert figure(model.estimate(rows), "count", "z")["se"] > 40
        few = {"code": list("AABB"), "n": [1, 2, 3, 4]}
        assert figure(model.estimate(few), "count", "z")["se"] == pytest.approx(np.sqrt(17))

    def test_means_go_by_the_rows_that_have_a_value(self):
        rows = {"code": list("AABBB"), "pay": [None, float("nan"), 10.0, 30.0, None]}
        table = self.fit().estimate(rows, values="pay")
        assert figure(table, "mean", "z")["estimate"] == 20
        assert table.filter(g_new_c2c="x", variable="pay")["estimate"].to_list() == [None, None]
        assert self.fit().totals(rows, values="pay")["pay"].to_list() == [None, None, 40]

    def test_the_mean_of_one_row_has_no_narrow_interval(self):
        table = self.fit().estimate({"code": list("AAB"), "pay": [1, 2, 3]}, values="pay")
        assert [figure(table, "mean", "z")[end] for end in ("low", "high")] == [0, None]


@pytest.mark.parametrize("drift", [0, 0.2])
@pytest.mark.parametrize(("features", "clusters"), [(False, False), (True, False), (True, True)])
def test_populations_are_covered(drift, features, clusters):
    found = [covered_figures(make_world(s, 4000, drift, features, clusters)) for s in range(8)]
    assert all(0.9 <= each <= 0.99 for each in np.mean(found, axis=0))


def test_the_error_in_the_evidence_counts_when_training_rows_are_few():
    worlds = [make_world(seed, 20_000, features=True, n_train=1500) for seed in range(3)]
    assert np.mean([covered_figures(world)[1] for world in worlds]) > 0.9
    assert np.mean([covered_coefficients(world, imputations=8) for world in worlds]) > 0.88


def test_drift_that_the_waves_show_widens_the_intervals():
    calm, drifting = (make_world(0, 50_000, drift) for drift in (0, 0.4))
    calm, drifting = (
        own.model.estimate(own.rows, census=True)["se"].sum() for own in (calm, drifting)
    )
    assert drifting > 2 * calm


def test_a_region_among_three_links_gets_a_wide_interval():
    crosswalk = c2c.Crosswalk({"old": list("AAB"), "new": list("xyy")})
    region = repeated(A=1000, B=2000)
    model = c2c.Recoder(crosswalk=crosswalk).fit(repeated(x=2000, y=4000), region)
    assert figure(model.estimate(region, census=True), "count", "x")["low"] < 500


def test_published_shares_and_unseen_links_are_not_exact():
    shares = c2c.Crosswalk({"old": list("AA"), "new": list("xy"), "p": [0.5, 0.5]}, share="p")
    table = c2c.Recoder(crosswalk=shares).fit().estimate(repeated(A=100))
    assert figure(table, "share", "x")["se"] == pytest.approx(0.2 / np.sqrt(8), rel=0.1)
    learnt = c2c.Recoder("code", "new").fit({"code": list("ABC"), "new": list("xyz")})
    assert figure(learnt.estimate(repeated(A=100), census=True), "count", "x")["low"] < 50


def test_in_model_marks_the_columns_that_were_no_evidence():
    crosswalk, train, rows = make_waves()
    rows = rows.with_columns(age=pl.int_range(pl.len()), region=pl.int_range(pl.len()) % 2)
    recoder = c2c.Recoder(crosswalk=crosswalk, features=["wage", "sex"])

    def marks(model, by):
        table = model.estimate(rows, by, ["wage", "age"])
        return dict(table.select("variable", "in_model").unique().rows())

    model = recoder.fit(train, rows)
    assert marks(model, ["sex", "code"]) == {None: True, "wage": True, "age": False}
    assert not any(marks(model, ["sex", "region"]).values())
    unrelated = recoder.fit(train, rows.with_columns(pl.col("wage").shuffle(0)))
    assert marks(unrelated, "sex") == {None: True, "wage": False, "age": False}


def test_a_method_that_has_no_error_says_so(small_model):
    with pytest.warns(c2c.C2CWarning, match="'freq' of this model cannot say"):
        table = small_model.estimate({"code": list("AAB")})
    assert table.filter(statistic="count").select("estimate", "se").rows() == [
        (1.5, None),
        (0.5, None),
        (1, 1),
    ]
    assert table["high"].null_count() == 4
    with pytest.raises(c2c.InputError, match="Proper imputations need"):
        small_model.draw({"code": ["A"]}, imputations=2)


def test_a_model_of_format_1_says_so(reference):
    model = c2c.load(reference.parent / "models/format1.c2c")
    with pytest.warns(c2c.C2CWarning, match="cannot say"):
        table = model.estimate(
            pl.read_parquet(reference.parent / "models/rows.parquet"), method="auto"
        )
    assert table["se"].has_nulls()


class Failing(LogisticRegression):
    def predict_proba(self, X):
        raise ValueError("broken")


@pytest.mark.filterwarnings("ignore::c2c_fast.C2CWarning")
@pytest.mark.parametrize("name", DESIGNS)
def test_rows_that_failed_count_under_the_null_code(name):
    options = {"features": "u", "weight": "w", "on_fail": "na"}
    model = c2c.Recoder(crosswalk=CROSSWALK, methods=Failing(), **options).fit(TRAIN)
    table = model.estimate(ROWS, **DESIGNS[name]).filter(statistic="count")
    failed = model.predict(ROWS).filter(method_c2c="failed")
    assert table["estimate"].sum() == pytest.approx(ROWS["w"].sum())
    assert table["estimate"][-1] == pytest.approx(failed["w"].sum())
    assert table["se"][-1] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"census": True, "cluster": "psu"}, "no sample"),
        ({"replicates": "rep*"}, "4/R for successive"),
        ({"replicates": "rep1", "replicate_scale": 1}, "Name them all"),
        ({"replicates": "rap*", "replicate_scale": 1}, "no column 'rap"),
        ({"replicates": ["rep1", "u"], "replicate_scale": 1}, "'u' has missing"),
        ({**DESIGNS["replicates"], "strata": "stratum"}, "one or the other"),
        ({"strata": "place"}, "'place' of the design is missing"),
        ({"strata": "psu", "cluster": "psu"}, "one cluster or row each"),
        ({"confidence": 95}, "confidence must be"),
        ({"by": "se"}, "column 'se' of its own"),
    ],
)
def test_wrong_designs_are_refused(model, options, message):
    with pytest.raises(c2c.InputError, match=message):
        model.estimate(ROWS, **options)


def test_no_rows_give_an_empty_table(model):
    for options in DESIGNS.values():
        assert model.estimate(ROWS.clear(), "place", "v", **options).is_empty()


class TestImputations:
    def test_each_row_comes_once_per_imputation(self, model, small_blocks):
        drawn = model.draw(ROWS, imputations=3)
        assert drawn.columns == [*model.draw(ROWS).columns, "index_c2c", "imputation_c2c"]
        assert_frame_equal(drawn.filter(imputation_c2c=3).select(ROWS.columns), ROWS)
        assert drawn["index_c2c"].to_list() == np.repeat(np.arange(ROWS.height), 3).tolist()
        more = model.draw(ROWS.lazy(), imputations=4).collect()
        assert_frame_equal(more.filter(pl.col("imputation_c2c") < 4), drawn)
        assert not model.draw(ROWS, seed=1, imputations=3).equals(drawn)

    def test_their_spread_is_the_error_of_a_census(self):
        crosswalk, train, rows = make_waves(3000)
        model = c2c.Recoder(crosswalk=crosswalk).fit(train, rows)
        counts = model.draw(rows, imputations=100).group_by("g_new_c2c", "imputation_c2c").len()
        spread = counts.group_by("g_new_c2c").agg(pl.col("len").std())["len"].sum()
        census = model.estimate(rows, census=True).filter(statistic="count")
        assert spread == pytest.approx(census["se"].sum(), rel=0.15)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--replicates rep* --replicate-scale 0.125", DESIGNS["replicates"]),
        ("--strata stratum --cluster psu --confidence 0.9", DESIGNS["both"] | {"confidence": 0.9}),
        ("--census", {"census": True}),
    ],
)
def test_the_command_line(line, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = c2c.Recoder(crosswalk=CROSSWALK, weight="w").fit(TRAIN, ROWS)
    model.save("model")
    ROWS.drop("skills").write_csv("rows.csv")
    said = run(
        f"apply model rows.csv --as estimate --by place --values v,flag {line} -o e.parquet --json"
    )
    assert_frame_equal(
        pl.read_parquet("e.parquet"), model.estimate(ROWS, "place", ["v", "flag"], **options)
    )
    assert json.loads(said.stdout)["weight_out"] == pytest.approx(ROWS["w"].sum())
    run(f"apply model rows.csv --as totals {line}", status=1)


class TestSmallOrOddSamples:
    CROSSWALK = c2c.Crosswalk({"old": range(40), "new": range(40)})
    MODEL = c2c.Recoder(crosswalk=CROSSWALK, weight="w").fit({"code": range(40), "w": [1] * 40})

    def test_a_sample_is_not_taken_for_a_table(self):
        code, random = np.arange(1600) // 40, np.random.default_rng(0)
        size = random.lognormal(3, 1, 40)[code]
        stratified, cells = (
            {"code": code, "w": size * random.lognormal(0, s, 1600)} for s in (0.2, 1)
        )
        few = {"code": range(5), "w": [150, 200, 310, 280, 95]}
        for rows, is_table in ((stratified, False), (few, False), (cells, True)):
            assert (self.MODEL.estimate(rows)["se"].max() == 0) == is_table

    @pytest.mark.parametrize("strata", [None, "region"])
    def test_a_group_has_the_degrees_of_freedom_of_its_own_clusters(self, strata):
        psu, random = np.arange(90_000) // 1000, np.random.default_rng(0)
        code = random.random(90_000) < random.normal(0.5, 0.02, 90)[psu]
        rows = {"code": code * 1, "w": psu * 0 + 1, "psu": psu, "region": psu // 3}
        table = self.MODEL.estimate(rows, "region", cluster="psu", strata=strata)
        own = table.filter(statistic="share")
        assert_allclose((own["high"] - own["low"]) / own["se"], 2 * 4.303, rtol=0.01)

    def test_a_rate_without_events_is_not_certain(self):
        rows = {"code": [0] * 30 + [1] * 30, "w": [1] * 60, "ill": [False] * 59 + [True]}
        table = self.MODEL.estimate(rows, "code", "ill")
        assert figure(table, "mean", "0")["high"] == pytest.approx(3.8415 / 33.8415, rel=1e-4)
        assert figure(table, "share", "0")["low"] == pytest.approx(30 / 33.8415, rel=1e-4)

    def test_a_small_count_leans_upwards(self):
        own = figure(
            self.MODEL.estimate({"code": [0] * 9 + [1] * 9999, "w": [1] * 10_008}), "count", "0"
        )
        assert [own["low"], own["high"]] == pytest.approx(
            [(3 - 0.98) ** 2, (3 + 0.98) ** 2], rel=0.01
        )

    def test_values_too_close_for_their_size_are_refused(self):
        with pytest.raises(c2c.InputError, match="Subtract a constant"):
            self.MODEL.estimate({"code": [0, 0], "w": [1, 1], "t": [1.7e9, 1.7e9 + 1]}, values="t")


def test_stated_drift_reaches_shares_that_the_counts_leave_open():
    dual = {"code": ["A"] * 20_000, "new": ["x", "y"] * 10_000}
    model = c2c.Recoder("code", "new", SPLIT, methods=c2c.Auto(drift=0.1)).fit(dual)
    own = figure(model.estimate(repeated(A=100)), "share", "x")
    assert own["se"] == pytest.approx(0.1 * np.sqrt(2) / 4, rel=0.2)

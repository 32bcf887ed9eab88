import json
import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import c2c_fast as c2c
from c2c_fast.kernels import sparse as tokens
from c2c_fast.methods.centroid import DISTANCES

POSTINGS = c2c.datasets.postings(1500, seed=1, n_skills=100)


@pytest.mark.filterwarnings("ignore::c2c_fast.UnmatchedWarning")
@pytest.mark.parametrize("case", ["default", "no_shrink", "no_prior", "sector", "support"])
def test_the_twelve_rules_agree_with_skillviz(reference, case):
    def read(name):
        return pl.read_parquet(reference / f"centroid/{name}.parquet")

    settings = json.loads((reference / "centroid/cases.json").read_text())["cases"][case]
    train, test = (
        c2c.with_skills(read(f"{s}_postings"), read(f"{s}_skills")) for s in ("train", "test")
    )
    tuning = {name: settings[name] for name in ("prior_weight", "smooth_alpha", "shrink_beta")}
    model = c2c.Recoder(
        "idesco_level_5",
        "cp2021_id_level_5",
        methods=[c2c.Centroid(distance, **tuning) for distance in DISTANCES],
        skills="skills",
        sector="idsector" if settings["sector"] else None,
        min_support=settings["min_support"],
        missing_codes=["Unclassifiable"],
    ).fit(train)
    for distance in DISTANCES:
        scores, expected = (
            read(n).filter(case=case, distance=distance) for n in ("scores", "expected")
        )
        terms = model.explain(test, distance)
        terms = terms.with_columns(
            general_id=test["general_id"][terms["index_c2c"]], code="g_new_c2c"
        )
        ours = scores.drop("score").join(
            terms, ["general_id", "code"], "left", maintain_order="left"
        )
        assert_allclose(ours["score"], scores["score"], rtol=0, atol=1e-9)
        assert_allclose(ours["prior"] + ours["similarity"] + ours["sector"], ours["score"])
        predicted = expected.join(model.predict(test, distance), "general_id")
        assert predicted.height == 400
        assert predicted["g_new_c2c"].equals(predicted["code"])
        assert predicted["method_c2c"].equals(predicted["method"])
        assert_allclose(predicted["confidence_c2c"], predicted["confidence"], rtol=0, atol=1e-9)


def test_infinite_shrinkage_gives_the_modal_baseline():
    rules = [c2c.Centroid(distance, shrink_beta=math.inf) for distance in DISTANCES]
    model = c2c.Recoder("group", methods=rules, skills="skills").fit(POSTINGS)
    modal = model.predict(POSTINGS, "freq")["g_new_c2c"]
    assert all(
        model.predict(POSTINGS, distance)["g_new_c2c"].equals(modal) for distance in DISTANCES
    )


@pytest.mark.parametrize("method", ["jsd", c2c.Ensemble(["jsd", "freq"])])
def test_the_modal_check_catches_a_broken_kernel(monkeypatch, method):
    recoder, sound = c2c.Recoder("group", methods=[method], skills="skills"), tokens.sum_row_skills
    assert recoder.evaluate(POSTINGS).best is not None

    def broken(*arguments):
        sound(*arguments)
        arguments[-2][::3] += 2

    monkeypatch.setattr(tokens, "sum_row_skills", broken)
    with pytest.raises(c2c.MethodError, match="modal check failed for 'jsd'"):
        recoder.evaluate(POSTINGS)


def test_rules_share_one_set_of_profiles(tmp_path):
    def size(methods):
        c2c.Recoder("group", methods=methods, skills="skills").fit(POSTINGS).save(tmp_path / "m")
        return (tmp_path / "m").stat().st_size

    assert size(list(DISTANCES)) < 2 * size(["cosine"])


def test_a_group_of_a_thousand_candidates():
    train = pl.DataFrame(
        {"code": range(1000), "skills": [[f"s{n}", "common"] for n in range(1000)]}
    )
    model = c2c.Recoder(None, methods=[c2c.Centroid(shrink_beta=0)], skills="skills").fit(train)
    assert model.predict(train)["g_new_c2c"].cast(pl.Int64).equals(train["code"])


@pytest.mark.parametrize("shuffle", [False, True])
def test_with_skills_takes_any_row_order(shuffle):
    long = POSTINGS.select("general_id", "skills").explode("skills")
    if shuffle:
        long = long[np.random.default_rng(0).permutation(long.height)]
    attached = c2c.with_skills(POSTINGS.drop("skills").reverse(), long, skill="skills").reverse()
    assert attached["skills"].list.sort().equals(POSTINGS["skills"].list.sort())


def test_with_skills_handles_odd_tables():
    postings = pl.DataFrame({"ad": [7, 8, None, 7, 9]})
    long = {"ad": ["007", "7", "9", None, "55", "9"], "s": ["a", "a", None, "b", "c", "d"]}
    expected = [["a", "a"], [], [], ["a", "a"], ["d"]]
    assert c2c.with_skills(postings, long, "ad", "s")["skills"].to_list() == expected
    assert (
        c2c.with_skills(postings.lazy(), long, "ad", "s").collect()["skills"].to_list() == expected
    )


def test_tables_that_share_no_id_are_an_error():
    with pytest.raises(c2c.InputError, match="share no id in column 'ad'"):
        c2c.with_skills({"ad": ["a"]}, {"ad": ["b"], "s": ["sql"]}, "ad", "s")


def test_the_simulator_repeats():
    assert c2c.datasets.postings(1500, seed=1, n_skills=100).equals(POSTINGS)
    assert not c2c.datasets.postings(1500, seed=2, n_skills=100).equals(POSTINGS)


def test_lazy_postings_get_their_own_skills_in_whatever_order_they_come():
    numbers = pl.DataFrame({"ad": range(20_000)})
    attached = c2c.with_skills(
        numbers.lazy().unique(), numbers.with_columns(s="ad"), "ad", "s"
    ).collect()
    assert attached["skills"].list.first().equals(attached["ad"])

"""Shortcuts give what the plain way gives, and searches that are cut short stay good."""

import math
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import make_study, shares
from sklearn.neighbors import KNeighborsClassifier

import c2c_fast as c2c
from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.frames import number_rows
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.encoding.text import Vocabulary, as_text
from c2c_fast.methods.auto.folds import Sample


def test_rows_are_numbered_as_they_first_come_while_the_table_grows():
    values = np.random.default_rng(0).integers(100_000, size=300_000)
    number, first = number_rows(pl.DataFrame({"text": values}).cast(pl.String))
    assert first.tolist() == sorted(np.unique(values, return_index=True)[1])
    assert (values[first][number] == values).all()


def test_many_texts_are_found_as_a_few_are():
    known = Vocabulary(pl.Series(["", "a", "é" * 40]))
    texts = pl.Series(["a", None, "", "b", "é" * 40, "é" * 39])
    assert known.exact(pl.concat([texts] * 100)).tolist() == [1, -1, 0, -1, 2, -1] * 100


@pytest.mark.parametrize("odd", [" a", "a ", "a\t", "", "a\xa0b", "e\u0301", "a b"])
def test_a_short_column_is_trimmed_as_a_long_one_is(odd):
    assert as_text(pl.Series([odd]))[0] == as_text(pl.Series([odd] * 20_000))[0]


@pytest.mark.parametrize("more", [[], ["-3"], ["123456789012"]])
def test_whole_numbers_match_as_floats_do(more):
    codes = CodeList.of(pl.Series(["007", "1.5", "12.0", "99", "x", *more]), ["99"])
    values = pl.Series([7, 12, 99, 0, -3, None, 1, 13, 123456789012])
    assert codes.find(values).tolist() == codes.find(values.cast(pl.Float64)).tolist()


def test_dense_scores_of_levels_equal_sparse_ones(monkeypatch):
    crosswalk, train, rows = make_study(n_rows=4000)
    train = train.with_columns(place=pl.when(pl.col("id") % 3 > 0).then("code").otherwise("place"))
    rows = rows.with_columns(place=pl.when(pl.col("id") % 3 > 0).then("truth").otherwise("place"))
    recoder = c2c.Recoder(crosswalk=crosswalk, features=["place", "u"])
    model = recoder.fit(train)
    dense = shares(model, rows, "auto")
    assert model.scorers["auto"].evidence.levels._dense is not None
    monkeypatch.setattr("c2c_fast.methods.auto.profiles._MOST_DENSE", 0)
    assert_allclose(shares(recoder.fit(train), rows, "auto"), dense, atol=1e-9)


def test_a_sample_does_not_depend_on_how_its_rows_were_cut():
    label = np.random.default_rng(0).integers(700, size=3000).astype(np.int32)
    none = Encoder.of({}).encode(pl.DataFrame({"label": label}))
    rows = LabelledRows.of(none, label, np.ones(3000), np.zeros(3000, np.uint64))
    first, *others = (Sample.of(rows.take(own), 0, 90) for own in np.split(np.arange(3000), 30))
    whole = Sample.of(rows, 0, 90).shuffled(0)[0].label
    assert sum(others, first).shuffled(0)[0].label.tolist() == whole.tolist()


def test_pruning_in_parts_changes_nothing(small_model, monkeypatch):
    pairs = small_model.expand({"code": list("ABA") * 9})
    whole = c2c.prune(pairs, "highest")
    monkeypatch.setattr("c2c_fast.studies.weights._PERSONS_PER_PART", 4)
    assert_frame_equal(c2c.prune(pairs, "highest"), whole)


def accuracy(model, rows):
    return (model.predict(rows)["g_new_c2c"] == rows["code"]).mean()


def test_a_search_of_many_columns_is_exact_until_it_is_cut_short(tmp_path):
    random = np.random.default_rng(0)
    code = random.integers(6, size=6500)
    values = random.normal(random.normal(0, 0.6, (6, 20))[code])
    table = pl.DataFrame(values).with_columns(code=code.astype(str))
    train, rows = table[:6000], table[6000:]
    exact, short = (
        c2c.Recoder(None, methods=c2c.KNN(10, most), features=table.columns[:-1]).fit(train)
        for most in (math.inf, 700)
    )
    scaled = values / values[:6000].std(axis=0)
    theirs = KNeighborsClassifier(10).fit(scaled[:6000], code[:6000]).predict_proba(scaled[6000:])
    assert_allclose(shares(exact, rows, "knn"), theirs.ravel())
    assert not np.allclose(shares(short, rows, "knn"), theirs.ravel())
    assert accuracy(short, rows) > accuracy(exact, rows) - 0.06
    assert ("may miss" in str(short), "may miss" in str(exact)) == (True, False)
    short.save(tmp_path / "model")
    assert c2c.load(tmp_path / "model").predict(rows).equals(short.predict(rows))


def test_a_search_by_the_rarest_skills_gives_their_true_similarity():
    skills = [["common"]] * 200 + [["common", "rare", "other"], ["common", "rare"]]
    train = {"code": ["x"] * 200 + ["y", "z"], "skills": skills}
    model = c2c.Recoder(None, methods=c2c.SkillKNN(2, max_compared=4), skills="skills").fit(train)
    found = shares(model, {"skills": [["rare", "common"], ["common"]]}, "skill_knn")
    assert_allclose(found, [0, 0.4, 0.6, 1, 0, 0])


def test_a_search_that_is_cut_short_favours_no_class():
    train = {"code": ["x"] * 300 + ["y"] * 100, "skills": [["a"]] * 400}
    model = c2c.Recoder(None, methods=c2c.SkillKNN(max_compared=80), skills="skills").fit(train)
    assert_allclose(shares(model, {"skills": [["a"]]}, "skill_knn"), [0.75, 0.25])


def test_the_order_of_a_rows_skills_changes_no_search():
    train = {"code": [*"xyz"] * 90 + ["x"], "skills": [["a"], ["b"], ["c"]] * 90 + [["a"]]}
    model = c2c.Recoder(None, methods=c2c.SkillKNN(max_compared=30), skills="skills").fit(train)
    assert_allclose(shares(model, {"skills": [[*"abc"], [*"cba"]]}, "skill_knn"), 1 / 3)


def test_a_twin_is_found_just_past_the_limit():
    held = np.random.default_rng(0).random((201, 30)) < 0.5
    rows = pl.DataFrame(
        {"code": [*"xyz"] * 67, "skills": [np.flatnonzero(h).tolist() for h in held]}
    )
    model = c2c.Recoder(None, methods=c2c.SkillKNN(1, max_compared=200), skills="skills").fit(rows)
    assert accuracy(model, rows) == 1


def test_several_lazy_prunings_do_not_wait_for_each_other():
    code = """
import numpy as np, polars as pl, c2c_fast as c2c
pairs = pl.LazyFrame({"index_c2c": np.arange(140_000) // 2, "wei_auto_c2c": [0.3, 0.7] * 70_000})
branches = [c2c.prune(pairs, "highest") for _ in range(pl.thread_pool_size())]
assert pl.concat(branches).collect(engine="in-memory").height == 70_000 * len(branches)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


def test_a_null_code_does_not_hide_that_tied_rows_are_out_of_order():
    pairs = pl.DataFrame(
        {"index_c2c": 0, "g_new_c2c": ["y", None, "x"], "wei_a_c2c": [0.4, 0.2, 0.4]}
    )
    assert c2c.prune(pairs, "highest1")["g_new_c2c"].item() == "x"

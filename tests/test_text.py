"""Free text as evidence, with training rows and without, and the tools for review."""

import unicodedata
import zipfile

import numpy as np
import polars as pl
import pytest
from commands import run
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import judged, shares
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import c2c_fast as c2c
from c2c_fast.encoding.words import Lexicon, WordCounts

TITLES = (
    c2c.Crosswalk.official("us_soc2010", "us_soc2018").pairs["new_title"].unique().sort()[::9][:90]
)
LINKS = pl.DataFrame(
    {"old": [f"G{at // 3:02}" for at in range(90)], "new": [f"N{at:02}" for at in range(90)]}
)
CROSSWALK, TITLED = c2c.Crosswalk(LINKS), c2c.Crosswalk(LINKS.with_columns(new_title=TITLES))
FILLERS = ["senior", "junior", "part time", "remote", "lead", "trainee"]


def answers(n_rows, seed, vague=0.3):
    """Simulated answers: a word of the code's title, or for `vague` rows of a rival's."""
    random = np.random.default_rng(seed)
    code = random.choice(90, n_rows, p=np.tile([6, 3, 1], 30) / 300)
    told = np.where(
        random.random(n_rows) < vague, code // 3 * 3 + random.integers(3, size=n_rows), code
    )
    words = (max(TITLES[int(at)].split(), key=len) for at in told)
    text = [f"{random.choice(FILLERS)} {word} {random.integers(999)}" for word in words]
    return LINKS[code].select(code="old", truth="new", job=pl.Series(text))


TRAIN, ROWS = answers(3000, 0).with_columns(code="truth"), answers(2000, 1)


@pytest.fixture(scope="module")
def model():
    return c2c.Recoder(crosswalk=CROSSWALK, text="job").fit(TRAIN, ROWS)


def tokens_of(*texts):
    values = pl.Series(texts, dtype=pl.String)
    found = Lexicon.of(WordCounts.of(values)).encode(values)
    return [set(own) for own in np.split(found.ids, found.start[1:-1])]


def test_tokens_are_scikit_learns_words_pairs_and_n_grams():
    texts = ["registered nurse nurse", "a nurse in żółć ward 7", "ward sister"]
    grams = CountVectorizer(analyzer="char_wb", ngram_range=(3, 4)).build_analyzer()
    words = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)).build_analyzer()
    theirs = [{("gram", own) for own in grams(text)} | set(words(text)) for text in texts]
    ours = tokens_of(*texts)
    assert [[len(a & b) for a in ours] for b in ours] == [
        [len(a & b) for a in theirs] for b in theirs
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café  Manager!", unicodedata.normalize("NFD", "CAFÉ, manager")),
        ("Straßenbau", "STRASSENBAU"),
        ("ΟΔΗΓΟΣ", "οδηγοσ"),
        ("ＩＴ\xa0support", "it support"),  # noqa: RUF001
        ("İşçi", "işçi"),
        ("خَبَّاز", "خباز"),
    ],
)
def test_case_and_unicode_form_do_not_matter(one, other):
    first, second = tokens_of(one, other)
    assert first == second != set()


def test_scripts_without_spaces_share_their_words():
    nurse, head_nurse, driver, nothing, null = tokens_of("护士", "医院护士长", "司机", " - ", None)
    assert nurse & head_nurse
    assert not (nurse & driver or nothing or null)


def test_unknown_words_count_in_a_rows_length():
    lexicon = Lexicon.of(WordCounts.of(pl.Series(["a", "a", "a"])))
    # "a" is a word and a run of 3 with its spaces. So is "z", and they make a pair.
    scale = lexicon.scale(lexicon.encode(pl.Series(["a", "a z"])))
    assert_allclose(scale**-2, [2, 2 + 3 * (1 + np.log(4)) ** 2])


def test_a_huge_cell_is_cut():
    assert tokens_of("ab " * 2000 + "nurse" * 2_000_000)[0] == tokens_of("ab " * 1333 + "a")[0]


def test_text_is_as_good_as_the_words_allow_and_calibrated(model):
    figures = judged(model, ROWS)
    assert figures["accuracy"] > 0.77 > 0.62 > judged(model, ROWS, "freq")["accuracy"]
    assert figures["confidence"] == pytest.approx(figures["accuracy"], abs=0.04)
    silent = model.predict({"code": ["G00"] * 2, "job": [None, "..."]})
    assert silent["method_c2c"].to_list() == ["frequency"] * 2


def test_it_streams_and_saves_without_any_text(model, tmp_path, small_blocks):
    model.save(tmp_path / "model")
    assert_frame_equal(
        c2c.load(tmp_path / "model").expand(ROWS.lazy()).collect(), model.expand(ROWS)
    )
    with zipfile.ZipFile(tmp_path / "model") as file:
        assert not any(b"trainee" in file.read(name) for name in file.namelist())
    streamed = c2c.Recoder(crosswalk=CROSSWALK, text="job").fit(TRAIN.reverse().lazy(), ROWS)
    assert_allclose(shares(streamed, ROWS, "auto"), shares(model, ROWS, "auto"), atol=1e-6)


def test_a_models_size_is_bounded(monkeypatch):
    monkeypatch.setattr("c2c_fast.encoding.words.MAX_TOKENS", 2000)
    monkeypatch.setattr("c2c_fast.methods.auto.text.MAX_ENTRIES", 5000)
    small = c2c.Recoder(crosswalk=CROSSWALK, text="job").fit(TRAIN)
    (text,) = small.scorers["auto"].evidence.texts
    assert (len(text.lexicon), len(text.table.value)) == (2000, 5000)
    assert judged(small, ROWS)["accuracy"] > 0.72


def test_a_long_useless_column_does_not_drown_a_short_one(model):
    def with_page(rows):
        numbers = np.random.default_rng(0).integers(5000, size=(rows.height, 60))
        return rows.with_columns(page=pl.Series(numbers.tolist()).cast(pl.List(str)).list.join(" "))

    both = c2c.Recoder(crosswalk=CROSSWALK, text=["page", "job"]).fit(with_page(TRAIN), ROWS)
    assert judged(both, with_page(ROWS))["log_loss"] < judged(model, ROWS)["log_loss"] + 0.02


@pytest.mark.parametrize("method", ["multinomial_nb", "skill_knn", LogisticRegression()])
def test_other_methods_read_it_beside_skills(method):
    train, rows = (own.with_columns(skills=pl.lit(["any"])) for own in (TRAIN, ROWS))
    recoder = c2c.Recoder(crosswalk=CROSSWALK, methods={"m": method}, text="job", skills="skills")
    assert judged(recoder.fit(train), rows, "m")["accuracy"] > 0.68


class TestTwoTrades:
    TRADES = c2c.Crosswalk(
        {
            "old": list("AABB"),
            "new": list("abcd"),
            "new_title": ["Baker", "Plumber", "Nurse", "Teacher"],
        }
    )

    def predict(self, jobs, train=None, text="job", **data):
        rows = pl.DataFrame({"code": "A", "job": jobs, "blank": ""})
        return c2c.Recoder(crosswalk=self.TRADES, text=text).fit(train, rows, **data).predict(rows)

    @pytest.mark.parametrize("n_others", [0, 100, 400])
    def test_examples_count_beside_titles(self, n_others):
        jobs, others = ["bread maker", "pipe fitter"], ["ward", "school"] * n_others
        index = {"job": jobs + others, "code": ["a", "b"] + ["c", "d"] * n_others}
        best = self.predict(jobs, examples=index)
        assert best["g_new_c2c"].to_list() == ["a", "b"]
        assert best["confidence_c2c"].min() > 0.9

    def test_titles_serve_a_group_that_training_lacks(self):
        train = {"job": ["ward", "school"] * 500, "code": ["c", "d"] * 500}
        best = self.predict(["baker", "plumber"], train)
        assert best["g_new_c2c"].to_list() == ["a", "b"]
        assert best["confidence_c2c"].min() > 0.9

    def test_rows_like_no_title_do_not_follow_the_few_that_are(self):
        assert self.predict(["baker"] * 100 + ["pipes"] * 900)["confidence_c2c"][-1] < 0.6

    def test_rows_of_one_group_leave_its_shares_equal(self):
        soc, rows = (
            c2c.Crosswalk.official("us_soc2010", "us_soc2018"),
            {"code": ["29-1069"] * 2000, "job": "zzz"},
        )
        model = c2c.Recoder(crosswalk=soc, text="job").fit(apply_to=rows)
        assert_allclose(shares(model, rows, "auto"), 1 / 8)

    def test_an_index_whose_entries_share_no_word_is_still_matched(self):
        words = [
            "".join(own) for own in np.random.default_rng(0).choice(list("abcdefghik"), (800, 9))
        ]
        best = self.predict(
            words[:400], examples={"job": words, "code": ["a", "b"] * 200 + ["c", "d"] * 200}
        )
        assert best["g_new_c2c"].to_list() == ["a", "b"] * 200

    def test_an_empty_column_changes_nothing(self):
        assert_frame_equal(
            *(self.predict(["bak", "plum"], text=own) for own in ("job", ["job", "blank"]))
        )


class TestWithoutLabels:
    def fit(self, rows=ROWS, crosswalk=TITLED, **data):
        return c2c.Recoder(crosswalk=crosswalk, text="job").fit(apply_to=rows, **data)

    def test_titles_alone(self, tmp_path):
        self.fit().save(tmp_path / "model")
        model = c2c.load(tmp_path / "model")
        assert judged(model, ROWS)["accuracy"] > 0.74
        assert model.estimate(ROWS)["se_recoding"].min() > 0
        # The rows have shown that each group's first code is the commonest.
        assert shares(model, {"code": LINKS["old"][::3], "job": None}, "auto")[::3].mean() > 0.42

    def test_rows_that_say_nothing_get_less_confidence(self):
        rows = pl.concat([answers(1000, 3, vague=0), ROWS[:1000].with_columns(job=pl.lit("temp"))])
        figures = judged(self.fit(rows), rows)
        assert figures["confidence"] == pytest.approx(figures["accuracy"], abs=0.1)

    def test_titles_that_the_rows_do_not_bear_out_are_not_trusted(self):
        rows = ROWS.with_columns(pl.col("job").shuffle(0))
        assert judged(self.fit(rows), rows)["confidence"] < 0.4

    def test_examples_do_not_count_as_frequencies(self):
        index = answers(1500, 2, vague=0).select("job", code="truth")
        lopsided = pl.concat(
            [index, *[index.filter(pl.col("code").str.slice(1).cast(int) % 3 == 2)] * 20]
        )
        model = self.fit(crosswalk=CROSSWALK, examples=lopsided)
        assert judged(model, ROWS)["accuracy"] > 0.72
        assert shares(model, {"code": LINKS["old"][::3], "job": None}, "auto")[2::3].mean() < 0.3

    def test_published_shares_stand(self):
        published = c2c.Crosswalk(TITLED.pairs.with_columns(rate=1 / 3), share="rate")
        assert_allclose(
            shares(self.fit(crosswalk=published), {"code": ["G00"], "job": None}, "auto"), 1 / 3
        )

    def test_examples_show_how_often_words_mislead(self):
        model = self.fit(crosswalk=CROSSWALK, examples=answers(1500, 2).select("job", code="truth"))
        assert judged(model, ROWS)["log_loss"] < 0.8

    def test_a_few_labelled_rows_show_that_titles_can_mislead(self):
        few, none = (judged(self.fit(train=own), ROWS) for own in (TRAIN[:60], None))
        assert few["log_loss"] < none["log_loss"] - 0.2

    def test_training_rows_without_text_leave_it_to_the_titles(self):
        model = self.fit(train=TRAIN.with_columns(job=None))
        assert judged(model, ROWS)["accuracy"] > 0.74

    def test_evidence_that_needs_labels_is_named(self):
        recoder = c2c.Recoder(crosswalk=TITLED, text="job", features="age")
        model = recoder.fit(apply_to=(rows := ROWS.with_columns(age=pl.lit("young"))))
        assert "cannot use 'age'" in model.notes[0]
        assert judged(model, rows)["accuracy"] > 0.74
        with pytest.raises(c2c.InputError, match="coding index, as `train`"):
            c2c.Recoder(None, "code", text="job").fit(examples=TRAIN)

    def test_titles_help_codes_that_training_lacks(self):
        few = TRAIN[:500]
        plain, titled = (self.fit(crosswalk=own, train=few) for own in (CROSSWALK, TITLED))
        assert judged(titled, ROWS)["log_loss"] < judged(plain, ROWS)["log_loss"] - 0.02

    @pytest.mark.parametrize(
        ("data", "message"),
        [
            ({"crosswalk": CROSSWALK}, "titles or `examples`"),
            ({"examples": {"job": ["a"], "code": ["G00"]}}, "No example has a code"),
            ({"examples": {"job": [""], "code": ["N00"]}}, "No example has any text"),
            ({"rows": ROWS.drop("job")}, "no column 'job'"),
            ({"examples": {"title": ["a"], "code": ["N00"]}}, "no column 'job'"),
            ({"rows": ROWS, "train": TRAIN.with_columns(job=1)}, "named as `text`, is Int"),
        ],
    )
    def test_what_is_missing_is_named(self, data, message):
        with pytest.raises(c2c.InputError, match=message):
            self.fit(**data)

    def test_on_the_command_line(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        index = answers(300, 2).select("job", code="truth")
        for name, table in {"key": TITLED.pairs, "rows": ROWS, "index": index}.items():
            table.write_csv(f"{name}.csv")
        run(
            "recode rows.csv --crosswalk key.csv --text job --examples index.csv "
            "--as predict --top 2 -o o.parquet"
        )
        assert_frame_equal(
            pl.read_parquet("o.parquet"), self.fit(examples=index).predict(ROWS, top=2)
        )


def test_a_feature_that_looks_like_text_gets_a_note(model):
    assert "`text=`" in " ".join(c2c.Recoder(crosswalk=CROSSWALK, features="job").fit(TRAIN).notes)
    assert "`text=`" not in " ".join(
        c2c.Recoder(crosswalk=CROSSWALK, features="truth").fit(TRAIN).notes
    )


def test_top_gives_the_best_codes_in_order(model, small_model, small_blocks):
    p = pl.col("wei_auto_c2c")
    best = (
        model.expand(ROWS)
        .sort("index_c2c", -p)
        .filter(pl.int_range(pl.len()).over("index_c2c") < 2)
    )
    top = model.predict(ROWS.lazy(), top=2).collect()
    assert top.select("g_new_c2c", "confidence_c2c").rows() == best.select("g_new_c2c", p).rows()
    assert_frame_equal(top.filter(rank_c2c=1).drop("rank_c2c"), model.predict(ROWS))
    assert small_model.predict({"code": list("AB")}, top=5)["rank_c2c"].to_list() == [1, 2, 1]
    waves = pl.concat([ROWS[:3].with_columns(year=1), TRAIN.with_columns(year=2)]).reverse()
    series = c2c.harmonize(waves, crosswalks={2: CROSSWALK}, how="predict", top=2, text="job")
    assert series["rank_c2c"][-7:].to_list() == [1, 1, 2, 1, 2, 1, 2]


def test_review_shows_what_can_be_coded_at_what_accuracy(model):
    report, best = model.score(ROWS, "truth"), model.predict(ROWS)
    for threshold in (0, 0.57, 0.9):
        sure = best.filter(pl.col("confidence_c2c") >= threshold)
        expected = sure.height / 2000, (sure["g_new_c2c"] == sure["truth"]).mean()
        assert report.review.filter(method="auto", threshold=threshold).row(0)[2:] == pytest.approx(
            expected
        )
    assert "REVIEW (auto" in str(report)
    assert "Share of rows coded" in report.to_html()


def test_explain_shows_the_words_that_decided(model):
    word = max(TITLES[1].split(), key=len)
    table = model.explain({"code": ["G00", "G00"], "job": [f"Remote {word.upper()}", None]})
    assert table["words"][1].split()[0] == word.upper().strip(",")
    assert table["words"][3:].is_null().all()
    assert_allclose(
        table["score"],
        table.select("prior", "features", "skills", "text", "floor").sum_horizontal(),
    )


def test_text_that_is_not_read_gets_a_note():
    train = {"code": ["x", "y"] * 5, "job": ["cook", "coder"] * 5, "age": range(10)}
    model = c2c.Recoder(None, methods="lda", features="age", text="job").fit(train)
    assert "None of these methods reads 'job'" in str(model)
    examples = {"code": ["x"], "job": ["chef"], "dutys": ["soup"]}
    assert "'dutys'" in str(c2c.Recoder(None, text="job").fit(train, examples=examples))

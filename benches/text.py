"""Free text, beside TF-IDF with scikit-learn and beside fastText.

The argument is a folder of real data, with the three files of `text/`. Each has `old`, `new` and
`text`, and the pairs that occur are the crosswalk. There are five folds, by employer or else by
lower-cased text. Training hides `old`, and rows that have several candidates are scored.
"""

import sys
import tempfile
import time
import warnings
import zlib
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import c2c_fast as c2c
from benches.harness import Table, measure
from benches.waves import links_of, print_row

SETS = {"ILO index": "ilo_index", "ESCO vacancies": "esco_vacancies", "Polish ads": "polish_titles"}
# Epochs and learning rates, of which each set gets the one that is best on a part of its own.
FASTTEXT_GRID = [(10, 1.0), (25, 1.0), (25, 2.0)]


def load(folder, name):
    rows = pl.read_parquet(folder / f"text/{name}.parquet")
    key = rows["employer"] if "employer" in rows else rows["text"].str.to_lowercase()
    fold = [zlib.crc32(str(each).encode()) % 5 for each in key]
    return rows.with_columns(
        fold=pl.Series(fold), has_choice=pl.col("new").n_unique().over("old") > 1
    )


def split(rows, fold):
    return rows.filter(pl.col("fold") != fold).select("new", "text"), rows.filter(
        "has_choice", fold=fold
    )


def vectoriser():
    return TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)


def ours(links, train, rows, examples=None):
    recoder = c2c.Recoder("old", "new", c2c.Crosswalk(links, "old", "new"), text="text")
    model = recoder.fit(train, rows if train is None else None, examples=examples)
    return model.expand(rows.select("old", "text"))["wei_auto_c2c"].to_numpy()


@threadpool_limits.wrap(limits=1)  # Several threads slow these small fits down.
def fit_logistic(links, train):
    """Fit a regression per group. Return a function from rows to their pairs' probabilities."""
    words, models = vectoriser(), {}
    known = words.fit_transform(train["text"].to_list())
    for group, codes in links.group_by("old").agg("new").rows():
        own = train["new"].is_in(codes).to_numpy()
        seen, columns, model = train["new"].filter(own), None, None
        if seen.n_unique() > 1:
            columns = np.unique(known[own].indices)
            model = LogisticRegression(C=30, max_iter=60).fit(known[own][:, columns], seen)
        models[group] = codes, np.searchsorted(codes, seen.unique().sort()), columns, model

    def predict(rows):
        asked, sizes = (
            words.transform(rows["text"].to_list()),
            [len(models[g][0]) for g in rows["old"]],
        )
        out, first = np.empty(sum(sizes)), np.cumsum(sizes) - sizes
        for group, at in rows.with_row_index().group_by("old").agg("index").rows():
            codes, places, columns, model = models[group]
            p = np.full((len(at), len(codes)), 1e-3)
            p[:, places] = model.predict_proba(asked[at][:, columns]) if model else 1
            out[first[at, None] + np.arange(len(codes))] = p / p.sum(axis=1, keepdims=True)
        return out

    return predict


def fasttext_probabilities(links, train, rows, epochs, rate):
    import fasttext

    words = pl.col("text").str.to_lowercase().str.extract_all(r"\w+").list.join(" ")
    lines = train.select(pl.format("__label__{} {}", "new", words)).sample(
        fraction=1, shuffle=True, seed=0
    )
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print("\n".join(lines.to_series()), file=file, flush=True)
        model = fasttext.train_supervised(
            file.name, epoch=epochs, lr=rate, dim=50, minn=3, maxn=5, wordNgrams=2, bucket=200_000,
            thread=2, verbose=0,
        )  # fmt: skip
    # Its own matrices, since asking it for every label's probability is slow.
    vectors = np.array([model.get_sentence_vector(each) for each in rows.select(words).to_series()])
    labels = {label.removeprefix("__label__"): at for at, label in enumerate(model.labels)}
    pairs = with_candidates(links, rows)
    label, row = (
        pairs["candidate"].replace_strict(labels, default=-1).to_numpy(),
        pairs["index"].to_numpy(),
    )
    every = softmax(vectors @ model.get_output_matrix().T, axis=1)
    p = np.where(label >= 0, every[row, label], 0) + 1e-5  # the floor of its own `predict`
    p = p / np.bincount(row, p)[row] + 1e-3
    return p / np.bincount(row, p)[row]


def with_candidates(links, rows):
    return rows.with_row_index().join(
        links.select("old", candidate="new"), "old", maintain_order="left_right"
    )


def judge(links, rows, probability):
    """Return the log loss, accuracy and confidence of each row."""
    p, is_true = pl.col("p"), pl.col("candidate") == pl.col("new")
    return (
        with_candidates(links, rows)
        .with_columns(p=probability)
        .group_by("index")
        .agg(
            loss=-(p * is_true).sum().clip(1e-6).log(),
            hit=is_true.filter(p == p.max()).mean(),
            confidence=p.max(),
        )
        .drop("index")
    )


def show(title, method, figures, *more):
    print_row(title, method, *(f"{each:.3f}" for each in figures.mean().row(0)), *more)


def compare(title, rows):
    links, (train, test) = links_of(rows), split(rows.filter(pl.col("fold") > 0), 1)
    tuned = min(
        FASTTEXT_GRID,
        key=lambda own: judge(links, test, fasttext_probabilities(links, train, test, *own))[
            "loss"
        ].mean(),
    )
    ours(links, train, test)  # It loads the kernels.
    methods = {
        "TF-IDF and logistic regression": lambda train, test: fit_logistic(links, train)(test),
        f"fastText, {tuned[0]} epochs": lambda *data: fasttext_probabilities(links, *data, *tuned),
        "auto": lambda *data: ours(links, *data),
    }
    for name, method in methods.items():
        figures, seconds = [], 0
        for train, test in (split(rows, fold) for fold in range(5)):
            began = time.perf_counter()
            probability = method(train, test)
            seconds += (time.perf_counter() - began) / 5
            figures.append(judge(links, test, probability))
        show(title, name, pl.concat(figures), f"{seconds:.2f} s")
        title = ""


def without_labels(folder):
    rows = load(folder, "esco_vacancies")
    links, test = (
        rows.select("old", "new", "new_title").unique().sort("old", "new"),
        rows.filter("has_choice"),
    )
    is_scored = with_candidates(links, rows)["has_choice"].to_numpy()
    show(
        "ESCO vacancies",
        "An equal split",
        judge(
            links, test, 1 / with_candidates(links, test).select(pl.len().over("index")).to_series()
        ),
        "",
    )
    show("", "auto, from titles alone", judge(links, test, ours(links, None, rows)[is_scored]), "")
    rows = load(folder, "ilo_index")
    links, (index, test) = links_of(rows), split(rows, 0)
    show(
        "ILO index, one fold",
        "auto, from examples alone",
        judge(links, test, ours(links, None, test, index)),
        "",
    )


def classify(title, rows):
    """One fold, with every code a candidate of every row."""
    train, test = split(rows.with_columns(has_choice=True), 0)
    words = vectoriser()
    svm = LinearSVC().fit(words.fit_transform(train["text"].to_list()), train["new"])
    theirs = (svm.predict(words.transform(test["text"].to_list())) == test["new"].to_numpy()).mean()
    found = c2c.Recoder(None, "new", text="text").fit(train).predict(test)
    accuracy = (found["g_new_c2c"] == found["new"]).mean()
    print_row(title, f"{train['new'].n_unique():,}", f"{accuracy:.3f}", f"{theirs:.3f}")


def predicting(n_rows, folder, is_ours):
    """Distinct titles: real ones, each with another's last word and a number added."""
    rows = load(folder, "esco_vacancies")
    links, train = links_of(rows), rows.select("new", "text")
    first, second = (rows.sample(n_rows, with_replacement=True, seed=seed) for seed in (0, 1))
    number = pl.int_range(n_rows).cast(pl.String)
    asked = first.select(
        "old",
        text=pl.concat_str(
            "text", second["text"].str.extract(r"(\w+)\W*$").fill_null(""), number, separator=" "
        ),
    )
    if is_ours:
        model = c2c.Recoder("old", "new", c2c.Crosswalk(links), text="text").fit(train)
        return lambda: model.predict(asked), len
    predict = fit_logistic(links, train)
    return lambda: predict(asked), len


def show_accuracy(folder):
    print_row("Data", "Method", "Log loss", "Accuracy", "Confidence", "Time a fold, with fitting")
    print_row(*["---"] * 6)
    for title, name in SETS.items():
        compare(title, load(folder, name))
    without_labels(folder)
    print()
    print_row("With source=None", "Codes", "Accuracy of auto", "Of a linear SVM")
    print_row(*["---"] * 4)
    for title, name in SETS.items():
        classify(title, load(folder, name))


def main():
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    own, theirs = (
        measure(predicting, 1_000_000, folder, side, warm_size=0) for side in (True, False)
    )
    Table().faster("Predict 1,000,000 distinct titles", own, "scikit-learn", theirs, 10)
    show_accuracy(folder)


if __name__ == "__main__":
    main()

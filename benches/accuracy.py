"""How near the truth the weights are, beside cat2cat, the centroid rules and logistic regression.

The optional argument is a folder of real data, with `dual/gss_1980_2010.parquet` and the files of
`skills/` and `text/`. Without it, only the sample survey and simulated waves are used.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

import c2c_fast as c2c
from benches import peers, text
from benches.simulate import survey
from c2c_fast.evaluate.text import number
from c2c_fast.methods.centroid import DISTANCES
from c2c_fast.metrics.formulas import METRICS

SHOWN = ["log_loss", "brier_multi", "accuracy", "confidence", "totals_error"]


def show(title, overall):
    for row in overall.iter_rows(named=True):
        print(
            "| "
            + " | ".join([title, row["method"], *(number(row[name], ".3f") for name in SHOWN)])
            + " |",
            flush=True,
        )
        title = ""


def judge_pairs(pairs, column, name):
    """Score a peer's expanded rows, which have the true code as `truth`."""
    share, is_true = pl.col(column), pl.col("g_new_c2c") == pl.col("truth")
    rows = (
        pairs.sort("g_new_c2c")
        .group_by("index_c2c")
        .agg(
            p=(share * is_true).sum(),
            hit=is_true.get(share.arg_max()).cast(float),
            squares=(share**2).sum(),
            confidence=share.max(),
        )
    )
    surplus = pairs.group_by("g_new_c2c").agg((share - is_true).sum())[column]
    return (
        rows.select("confidence", **METRICS)
        .mean()
        .with_columns(method=pl.lit(name), totals_error=surplus.abs().sum() / 2 / rows.height)
    )


def dual_coded(folder):
    """Links are the pairs seen 3 times. Even persons train, old code hidden; odd ones test."""
    people = pl.read_parquet(folder / "dual/gss_1980_2010.parquet")
    features = ["age", "sex", "educ", "income"]
    for title, old, new in (
        ("GSS occupations", "occ80", "occ10"),
        ("GSS industries", "ind80", "ind10"),
    ):
        rows = people.drop_nulls([old, new]).filter(pl.len().over(old, new) >= 3)
        links, is_even = rows.select(old=old, new=new).unique(), pl.col("person") % 2 == 0
        train = rows.filter(is_even).select(*features, code=new)
        test = rows.filter(~is_even).select(*features, code=old, truth=new)
        model = c2c.Recoder(
            crosswalk=c2c.Crosswalk(links), methods=["balanced", "auto"], features=features
        ).fit(train, test)
        # cat2cat's models fail on missing values, so it gets the training medians for them.
        filled = [
            pl.col(name).fill_null(train[name].median()) for name in ("age", "educ", "income")
        ]
        estimators = {name: peers.cat2cat_estimator(name) for name in ("lda", "rf")}
        theirs = peers.cat2cat_job(
            links,
            test.with_columns(filled),
            train.with_columns(filled),
            features,
            estimators.values(),
        )()
        columns = {"freq": "freq"} | {
            name: type(each).__name__ for name, each in estimators.items()
        }
        peer = [
            judge_pairs(pl.DataFrame(theirs), f"wei_{column}_c2c", f"cat2cat's {name}")
            for name, column in columns.items()
        ]
        show(title, pl.concat([*peer, model.score(test, "truth").overall[2:]], how="diagonal"))


def sample_survey():
    methods = {name: name for name in ("lda", "nb", "knn", "rf")} | {
        "rf, leaves of 1": c2c.RandomForest(50, 1),
        "auto": "auto",
    }
    features = ["age", "sex", "edu", "exp", "parttime", "salary"]
    recoder = c2c.Recoder(
        crosswalk=c2c.Crosswalk(c2c.datasets.trans()), methods=methods, features=features
    )
    show(
        "Sample survey",
        recoder.evaluate(c2c.datasets.occup().filter(pl.col("year") >= 2010), folds=5).overall[1:],
    )


def skill_sets(folder):
    methods = {name: name for name in DISTANCES} | {
        "logistic regression": LogisticRegression(C=0.1),
        "auto": "auto",
    }
    for title, name, source, target, skills, unit in (
        ("Data jobs", "data_jobs_2023", "family", "role", "skills", "employer"),
        ("Polish ads", "polish_ads_kzis", "group4", "kzis", "terms", "text_id"),
    ):
        recoder = c2c.Recoder(source, target, methods=methods, skills=skills, id=unit)
        overall = recoder.evaluate(
            pl.read_parquet(folder / f"skills/{name}.parquet"), folds=5
        ).overall
        rules = overall.filter(pl.col("method").is_in(list(DISTANCES)))
        best = [rules.sort("log_loss")["method"][0], rules.sort("accuracy")["method"][-1]]
        show(
            title,
            overall.filter(pl.col("method").is_in(["freq", *best, "logistic regression", "auto"])),
        )


def drift_and_noise():
    """Thin the later wave by a random factor per code, and shuffle its features into noise."""
    data = survey(60_000, n_groups=150, k=5, n_codes=400, truth=True)
    random = np.random.default_rng(1)
    noise = data.new.with_columns(data.new.select(data.features).reverse())
    for drift in (0, 0.3, 1):
        keep = random.lognormal(0, drift, 400)[noise["code"].cast(int) - 100_000]
        train = noise[random.choice(noise.height, 15_000, replace=False, p=keep / keep.sum())]
        recoder = c2c.Recoder(
            crosswalk=c2c.Crosswalk(data.links),
            methods=["balanced", "auto"],
            features=data.features,
        )
        show(
            f"Simulated, noise features, drift {drift}",
            recoder.fit(train, data.old).score(data.old, "truth").overall[1:],
        )


def main():
    warnings.simplefilter("ignore")
    print("| Data | Method | " + " | ".join(SHOWN) + " |\n" + "|---" * (len(SHOWN) + 2) + "|")
    for folder in map(Path, sys.argv[1:]):
        dual_coded(folder)
        skill_sets(folder)
    sample_survey()
    drift_and_noise()
    for folder in map(Path, sys.argv[1:]):
        print()
        text.show_accuracy(folder)


if __name__ == "__main__":
    main()

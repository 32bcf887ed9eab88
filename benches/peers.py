"""The alternatives: PyPI's cat2cat, and what a skilled user would write by hand."""

import numpy as np
import polars as pl
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier


# scikit-learn divides by rows. With degrees of freedom, the answers can be checked closely.
class LDA(LinearDiscriminantAnalysis):
    def fit(self, X, y):
        super().fit(X, y)
        factor, log_prior = 1 - len(self.classes_) / len(y), np.log(self.priors_)
        log_prior = np.diff(log_prior) if len(log_prior) == 2 else log_prior
        self.coef_ *= factor
        self.intercept_ = (self.intercept_ - log_prior) * factor + log_prior
        return self


class NB(GaussianNB):
    def fit(self, X, y):
        super().fit(X, y)
        self.var_ *= (self.class_count_ / np.maximum(self.class_count_ - 1, 1))[:, None]
        return self


def cat2cat_estimator(method):
    """Return scikit-learn's counterpart of a method, with the same settings."""
    return {
        "lda": LDA(),
        "nb": NB(),
        "knn": KNeighborsClassifier(10),
        "rf": RandomForestClassifier(50, min_samples_leaf=5, random_state=0),
        "logit": LogisticRegression(),
    }[method]


def cat2cat_job(links, old, new, features=(), estimators=()):
    """Return a call of cat2cat that recodes `old`. Converting to pandas is not part of it."""
    from cat2cat import cat2cat
    from cat2cat.dataclass import cat2cat_data, cat2cat_mappings, cat2cat_ml

    before, after = (
        wave.with_columns(year=year).to_pandas() for wave, year in ((old, 1), (new, 2))
    )
    data = cat2cat_data(before, after, "code", "code", "year")
    mappings = cat2cat_mappings(links.to_pandas(), "backward")
    ml = cat2cat_ml(after, "code", list(features), list(estimators)) if estimators else None
    return lambda: cat2cat(data, mappings, ml)["old"]


def frequency_table(links, new):
    return (
        links.lazy()
        .join(new.lazy().group_by(new="code").len(), "new", "left")
        .with_columns(pl.col("len").fill_null(0), rep_c2c=pl.len().over("old"))
        .select(
            code="old",
            g_new_c2c="new",
            rep_c2c="rep_c2c",
            wei_naive_c2c=1 / pl.col("rep_c2c"),
            wei_freq_c2c=(pl.col("len") / pl.col("len").sum().over("old")).fill_nan(
                1 / pl.col("rep_c2c")
            ),
        )
        .sort("code", "g_new_c2c")
    )


def joined(links, old, new):
    """Return `expand` with `freq` as one lazy Polars join."""
    rows = old.lazy().with_row_index("index_c2c")
    return rows.join(frequency_table(links, new), "code", "left", maintain_order="left")


def totals(links, old, new):
    """Frequency totals by sex: aggregate first, then join the small tables."""
    n = pl.col("n").fill_null(0)
    counts = new.group_by("code").agg(n=pl.col("multiplier").sum())
    shares = links.join(counts, left_on="new", right_on="code", how="left").select(
        code="old", new="new", p=n / n.sum().over("old")
    )
    cells = old.group_by("code", "sex").agg(
        n=pl.col("multiplier").sum(), pay=pl.col("multiplier").dot("salary")
    )
    return cells.join(shares, on="code").group_by("sex", "new").agg(pl.col("n", "pay").dot("p"))


def prune_highest(expanded, column):
    kept = expanded.filter(pl.col(column) == pl.col(column).max().over("index_c2c"))
    weights = pl.col("^wei_.*$")
    return kept.with_columns(weights / weights.sum().over("index_c2c"))


def log_likelihood(probabilities, truth):
    return np.log(probabilities[np.arange(len(truth)), truth]).sum()


def multinomial_skills(train, train_skills, rows, row_skills, group, code, key, skill, alpha=0.1):
    """Multinomial naive Bayes per group on SciPy sparse products, from long skills tables."""
    import scipy.sparse as sp

    vocabulary = pl.Enum(train_skills[skill].unique())

    def matrix(postings, skills):
        ids = skills.select(
            key, pl.col(skill).cast(vocabulary, strict=False).to_physical()
        ).drop_nulls()
        hits = ids.join(postings.select(key).with_row_index(), on=key)
        shape = len(postings), len(vocabulary.categories)
        found = sp.csr_array(
            (np.ones(len(hits)), (hits["index"].to_numpy(), hits[skill].to_numpy())), shape=shape
        )
        found.data[:] = 1
        return found

    pairs = train.group_by(group, code).len().sort(group, code).with_row_index("pair")
    pair = train.join(pairs, on=[group, code], maintain_order="left")["pair"].to_numpy()
    counts = sp.csr_array((np.ones(len(pair)), (pair, np.arange(len(pair))))) @ matrix(
        train, train_skills
    )
    queries, prior, best = (
        matrix(rows, row_skills),
        np.log(pairs["len"].to_numpy()),
        np.zeros(len(rows), int),
    )
    spans = pairs.group_by(group).agg(low=pl.col("pair").min(), high=pl.col("pair").max() + 1)
    for _, at, low, high in (
        rows.with_row_index().group_by(group).agg("index").join(spans, on=group).iter_rows()
    ):
        theta = counts[low:high].toarray() + alpha
        best[at] = low + (
            queries[at] @ np.log(theta / theta.sum(1, keepdims=True)).T + prior[low:high]
        ).argmax(1)
    return pairs[code].gather(best)

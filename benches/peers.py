"""The alternatives: PyPI's cat2cat, and Polars by hand."""

import polars as pl


def cat2cat_estimator(method):
    """Return scikit-learn's counterpart of a method, with the same settings."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neighbors import KNeighborsClassifier

    return {
        "lda": LinearDiscriminantAnalysis(),
        "nb": GaussianNB(),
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

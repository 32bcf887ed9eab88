"""Code simulated job postings, from long tables of text to codes, beside Polars and SciPy."""

import pickle

import numpy as np
import polars as pl
from scipy import sparse

import c2c_fast as c2c
from benches.harness import Table, is_wanted, measure
from c2c_fast.methods.centroid import DISTANCES

N_POSTINGS, TRAIN_SHARE = 807_000, 713 / 807
ALPHA, BETA = 0.1, 50


def tables(n, n_skills=1700, shuffled=False, seed=0):
    """Return the training and the new postings, each with its long table of skills."""
    postings = c2c.datasets.postings(n, n_groups=max(n // 299, 2), n_skills=n_skills, seed=seed)
    postings = postings.drop("sector")
    parts = []
    for part in (postings[: int(n * TRAIN_SHARE)], postings[int(n * TRAIN_SHARE) :]):
        long = part.select("general_id", escoskill_level_3="skills").explode("escoskill_level_3")
        if shuffled:
            long = long[np.random.default_rng(0).permutation(long.height)]
        parts.append((part.drop("skills").rechunk(), long.rechunk()))
    return parts


def ours(n, *shape, method="cosine"):
    train, new = tables(n, *shape)

    def run():
        model = c2c.Recoder("group", methods=method, skills="skills").fit(c2c.with_skills(*train))
        return model, model.predict(c2c.with_skills(*new))

    return run, lambda result: (result[1]["g_new_c2c"], len(pickle.dumps(result[0])))


def our_default(n):
    return ours(n, method="auto")


def baseline(n, *shape):
    """The cosine rule, with no dense block: θ = a · own counts + b · the group's + c."""
    (train, train_skills), (new, new_skills) = tables(n, *shape)

    def indicator(postings, long, vocabulary):
        rows = postings.lazy().select("general_id").with_row_index("row")
        skill = pl.col("escoskill_level_3").cast(vocabulary, strict=False).to_physical()
        cells = (
            long.lazy()
            .select("general_id", skill=skill)
            .drop_nulls()
            .join(rows, "general_id")
            .select("row", "skill")
            .collect()
        )
        shape = postings.height, len(vocabulary.categories)
        matrix = sparse.csr_array(
            (
                np.ones(cells.height, np.float32),
                (cells["row"].to_numpy(), cells["skill"].to_numpy()),
            ),
            shape,
        )
        matrix.data[:] = 1
        return matrix

    def run():
        vocabulary = pl.Enum(train_skills["escoskill_level_3"].unique())
        links = (
            train.group_by("group", "code").len("n").sort("group", "code").with_row_index("link")
        )
        links = links.with_columns(g=pl.col("group").rle_id())
        link = train.join(links, ["group", "code"], maintain_order="left")["link"].to_numpy()
        g = links["g"].to_numpy().astype(np.int64)
        size = links["n"].to_numpy()
        n_skills = len(vocabulary.categories)
        own = _members(link) @ indicator(train, train_skills, vocabulary)
        group = _members(g) @ own
        trust, mass, group_mass = size / (size + BETA), own.sum(axis=1), group.sum(axis=1)[g]
        a, b = trust / (mass + ALPHA * n_skills), (1 - trust) / (group_mass + ALPHA * n_skills)
        c = ALPHA * (a + b)
        squares = (
            a**2 * own.power(2).sum(axis=1) + b**2 * group.power(2).sum(axis=1)[g] + c**2 * n_skills
        )
        squares += 2 * (a * b * (own * group[g]).sum(axis=1) + a * c * mass + b * c * group_mass)

        query = indicator(new, new_skills, vocabulary)
        pairs = (
            new.select("group")
            .with_row_index("row")
            .join(links, "group", maintain_order="left_right")
        )
        row, pair = pairs["row"].to_numpy(), pairs["link"].to_numpy()
        row_group = np.zeros(new.height, np.int64)
        row_group[row] = g[pair]
        # Giving each group columns of its own confines one product to each row's candidates.
        products = _by_group(query, row_group, g.max() + 1) @ _by_group(own, g, g.max() + 1).T
        with_group, length = (query * group[row_group]).sum(axis=1), np.diff(query.indptr)[row]
        dot = a[pair] * products[row, pair] + b[pair] * with_group[row] + c[pair] * length
        score = np.log(size[pair]) + dot / np.sqrt(np.maximum(length, 1) * squares[pair])
        best = (
            pairs.with_columns(score=score)
            .group_by("row")
            .agg(pl.col("code").get(pl.col("score").arg_max()))
        )
        return (
            new.with_row_index("row")
            .select("row")
            .join(best, "row", "left", maintain_order="left")["code"]
        )

    return run, lambda codes: codes


def _members(label):
    return sparse.csr_array((np.ones(len(label)), (label, np.arange(len(label)))))


def _by_group(matrix, group, n_groups):
    columns = matrix.indices + np.repeat(group * matrix.shape[1], np.diff(matrix.indptr))
    return sparse.csr_array(
        (matrix.data, columns, matrix.indptr), (matrix.shape[0], n_groups * matrix.shape[1])
    )


def one_rule(n, distance):
    train, new = (c2c.with_skills(*part) for part in tables(n))
    model = c2c.Recoder("group", methods=distance, skills="skills").fit(train)
    return lambda: model.predict(new), len


def main():
    table, usual = Table(), measure(ours, N_POSTINGS)
    for job, shuffled in (
        ("Postings, long tables to codes", False),
        ("Postings, shuffled skills", True),
    ):
        if is_wanted(job):
            own = measure(ours, N_POSTINGS, 1700, shuffled) if shuffled else usual
            theirs = measure(baseline, N_POSTINGS, 1700, shuffled)
            assert own.answer[0].eq_missing(theirs.answer).mean() > 0.9999
            table.faster(job, own, "Polars and SciPy", theirs, 2)
    if is_wanted(job := "Postings, 30,000 skills"):
        wide = measure(ours, N_POSTINGS, 30_000)
        table.within(
            f"{job} (model {wide.answer[1] / 1e6:.0f} MB; goal 200)", wide, "1,700 skills", usual, 2
        )
    if is_wanted("The slowest rule"):
        rules = {distance: measure(one_rule, N_POSTINGS, distance) for distance in DISTANCES}
        slowest = max(rules, key=lambda distance: rules[distance].seconds)
        table.within(
            f"Predicting with the slowest rule, {slowest}",
            rules[slowest],
            "multinomial_nb",
            rules["multinomial_nb"],
            4,
        )
    if is_wanted(job := "Postings, auto"):
        table.within(job, measure(our_default, N_POSTINGS), "cosine", usual, 5)


if __name__ == "__main__":
    main()

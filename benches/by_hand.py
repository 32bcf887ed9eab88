"""The main jobs, beside the fastest code that a skilled user would write by hand.

The word `other` on the command line runs them on a second shape, with another seed.
"""

import sys

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import c2c_fast as c2c
from benches import peers
from benches.harness import Table, is_wanted, measure_both
from benches.simulate import survey
from benches.skills import N_POSTINGS, tables
from benches.survey import checked_weights

MILLION = 1_000_000
USUAL, OTHER = {}, {"n_groups": 900, "k": 6, "n_codes": 3500, "n_features": 4, "seed": 2027}


def totals(n_rows, shape, is_ours):
    data, random = survey(n_rows, **shape), np.random.default_rng(1)
    old, new = (
        wave.with_columns(
            multiplier=random.gamma(4, 100, n_rows),
            sex=random.random(n_rows) < 0.5,
            salary=random.lognormal(10, 0.5, n_rows),
        )
        for wave in (data.old, data.new)
    )

    def ours():
        recoder = c2c.Recoder(crosswalk=c2c.Crosswalk(data.links), methods=[], weight="multiplier")
        return recoder.fit(new).totals(old, "sex", "salary")

    run = ours if is_ours else lambda: peers.totals(data.links, old, new)
    return run, lambda table: table.sort(table.columns[:2])[:, 2:]


def postings(n, shape, is_ours):
    train, new = tables(n, 4000 if shape else 1700, seed=shape.get("seed", 0))

    def ours():
        rule = c2c.Centroid("multinomial_nb", shrink_beta=0)
        model = c2c.Recoder("group", methods=rule, skills="skills").fit(c2c.with_skills(*train))
        return model.predict(c2c.with_skills(*new))["g_new_c2c"]

    names = "group", "code", "general_id", "escoskill_level_3"
    run = ours if is_ours else lambda: peers.multinomial_skills(*train, *new, *names)
    return run, lambda codes: codes


def pruning(n_rows, shape, is_ours):
    data = survey(n_rows, **shape)
    pairs = peers.joined(data.links, data.old, data.new).collect()

    def run():
        return (
            c2c.prune(pairs, "highest") if is_ours else peers.prune_highest(pairs, "wei_freq_c2c")
        )

    return run, lambda kept: kept.select("id", pl.col("g_new_c2c").cast(int), "^wei_.*$")


def likelihood(n_rows, shape, is_ours):
    random, n_classes = np.random.default_rng(shape.get("seed", 0)), 5 if shape else 2
    matrix = random.dirichlet(np.ones(n_classes), n_rows)
    truth = random.integers(n_classes, size=n_rows)
    if is_ours:
        return lambda: c2c.prediction_error(matrix, target=truth, error_type="LL"), float
    return lambda: peers.log_likelihood(matrix, truth), float


def _recoder(data, method):
    return c2c.Recoder(crosswalk=c2c.Crosswalk(data.links), methods=method, features=data.features)


def predicting(n_rows, shape, is_ours):
    data = survey(n_rows, truth=True, **shape)
    model = _recoder(data, "auto" if is_ours else "lda").fit(data.new, data.old)
    return lambda: model.predict(data.old), lambda best: (best["g_new_c2c"] == best["truth"]).mean()


def expanding(n_rows, shape, is_ours):
    data = survey(n_rows, **shape)

    def run():
        if is_ours:
            return _recoder(data, "auto").fit(data.new, data.old).expand(data.old)
        return peers.joined(data.links, data.old, data.new).collect()

    return run, lambda pairs: checked_weights(pairs, "wei_freq_c2c")


def same_codes(ours, theirs):
    assert ours.eq_missing(theirs).mean() > 0.9999  # but for ties


def as_accurate(ours, theirs):
    assert ours > theirs - 0.005


# Each with its size, its rival, the check of the answers, and the goal.
JOBS = {
    "Fit and totals by sex, freq": (totals, MILLION, "aggregate, then join", assert_allclose, 1.2),
    "Postings from long tables, multinomial_nb": (postings, N_POSTINGS, "SciPy", same_codes, 2.5),
    "Prune": (pruning, MILLION, "a Polars window", assert_allclose, 2),
    "Log-likelihood": (likelihood, 10 * MILLION, "a line of NumPy", assert_allclose, 1),
}
FLOORS = {
    "Predict, auto": (predicting, MILLION, "lda", as_accurate, 1.5),
    "Fit and expand, auto": (expanding, MILLION, "a Polars join for freq", assert_allclose, 4),
}


def main():
    shape = OTHER if "other" in sys.argv else USUAL
    table = Table()
    for report, jobs in ((table.faster, JOBS), (table.within, FLOORS)):
        for title, (job, n_rows, rival, check, goal) in jobs.items():
            if is_wanted(f"{title} other"):
                ours, theirs = measure_both(job, n_rows, shape)
                check(ours.answer, theirs.answer)
                report(f"{title}, {n_rows:,} rows", ours, rival, theirs, goal)
    if is_wanted("Fit and expand, auto, in fresh memory other"):
        ours, join = measure_both(expanding, MILLION, shape, pause=2)
        assert_allclose(ours.answer, join.answer)
        table.within(
            "Fit and expand, auto, in fresh memory", ours, "a Polars join for freq", join, 4
        )


if __name__ == "__main__":
    main()

"""How often 95% intervals hold the truth: in simulation and, given the folder, on real waves."""

import itertools
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import statsmodels.api as sm

import c2c_fast as c2c
from benches.waves import MOST_ROWS, as_rows, checks, links_of, print_row, sums

CLUSTER_ROWS = 20


class World(NamedTuple):
    """A model, a sample to recode, and its population's share and mean `y` of each code."""

    model: c2c.Model
    rows: pl.DataFrame
    share: np.ndarray
    mean: np.ndarray
    cluster: str | None


def make_world(seed, n_rows=5000, drift=0.0, features=False, clusters=False, n_train=None):
    """30 old codes that split in three, two thirds of which also share a code with the next."""
    random, n_codes = np.random.default_rng(seed), 90
    pairs = [(g, (3 * g + j) % n_codes) for g in range(30) for j in range(3 + (g % 3 != 2))]
    group, code = np.array(pairs).T
    mass = random.dirichlet(np.full(len(code), 2.0))
    mean, women = 10 + random.normal(0, 0.6, n_codes) * features, random.beta(2, 2, n_codes)

    def wave(mass, n):
        link, own = random.choice(len(code), (2, n), p=mass / mass.sum())
        first = np.arange(n) // CLUSTER_ROWS * CLUSTER_ROWS
        noise, shared = random.normal(size=(2, n))
        if clusters:  # A quarter of a cluster has one job, and a fifth of the variance is shared.
            link = np.where(random.random(n) < 0.25, own[first], link)
            noise = np.sqrt(0.8) * noise + np.sqrt(0.2) * shared[first]
        y, sex = mean[code[link]] + noise, random.random(n) < women[code[link]]
        return pl.DataFrame(
            {"old": group[link], "new": code[link], "y": y, "sex": sex, "psu": first}
        )

    train = wave(mass * random.lognormal(0, drift, n_codes)[code], n_train or n_rows).drop("old")
    crosswalk, rows = c2c.Crosswalk({"old": group, "new": code}), wave(mass, n_rows)
    model = c2c.Recoder("old", "new", crosswalk, features=["y", "sex"] * features).fit(train, rows)
    return World(model, rows, np.bincount(code, mass), mean, "psu" if clusters else None)


def covered_figures(world):
    """Return the part of the shares, and of the means, whose interval holds the population's."""
    table = world.model.estimate(world.rows, values="y", cluster=world.cluster)
    found = []
    for statistic, truth in (("share", world.share), ("mean", world.mean)):
        own = table.filter(statistic=statistic)
        true = pl.Series(truth).gather(own["g_new_c2c"].cast(int))
        found.append(true.is_between(own["low"], own["high"].fill_null(np.inf)).mean())
    return found


def covered_coefficients(world, codes=range(0, 90, 6), imputations=20):
    """Regress `y` on having one code, for several codes, and pool the imputations."""
    drawn = world.model.draw(world.rows, imputations=imputations)["g_new_c2c"].cast(int)
    y, held = world.rows["y"].to_numpy(), []
    for code in codes:
        has = code == drawn.to_numpy().reshape(-1, imputations).T
        if has.any(axis=1).all():
            fits = [sm.OLS(y, sm.add_constant(own * 1.0)).fit() for own in has]
            low, high = c2c.pool_draws(fits).select("low", "high").row(1)
            others = np.average(np.delete(world.mean, code), weights=np.delete(world.share, code))
            held.append(low <= world.mean[code] - others <= high)
    return np.mean(held)


def simulate(seeds=range(100, 120)):
    print_row("Features", "Clusters", "Drift", "Shares", "Means")
    print_row(*["---"] * 5)
    for features, clusters, drift in itertools.product((False, True), (False, True), (0, 0.2)):
        found = [covered_figures(make_world(s, 10_000, drift, features, clusters)) for s in seeds]
        settings = ("yes" if own else "no" for own in (features, clusters))
        print_row(*settings, f"{drift:.0%}", *(f"{each:.1%}" for each in np.mean(found, axis=0)))
    print()
    print_row("Training rows, for 10,000 to recode", "Coefficients, no drift", "Drift of 20%")
    print_row(*["---"] * 3)
    for n_train in (1000, 10_000):
        found = (
            np.mean(
                [
                    covered_coefficients(make_world(s, 10_000, d, True, False, n_train))
                    for s in seeds
                ]
            )
            for d in (0, 0.2)
        )
        print_row(f"{n_train:,}", *(f"{each:.1%}" for each in found))


def judge_counts(table, truth, scale=1.0):
    """Return the coverage of recoded codes with five people or more, and the summed widths."""
    counts = table.filter(pl.col("se") > 0, pl.col("estimate") >= 5 * scale, statistic="count")
    true = counts.join(sums(truth, "new"), left_on="g_new_c2c", right_on="new", how="left")
    covered = true.select(
        (pl.col("n").fill_null(0) * scale).is_between("low", "high").mean()
    ).item()
    return covered, (counts["high"] - counts["low"]).sum() / scale / truth["n"].sum()


def check_real(folder):
    print_row("Check", "Counts covered", "Summed widths, over all people", "Covered, from sums")
    print_row(*["---"] * 4)
    for title, every, truth, later in checks(folder):
        crosswalk, part = c2c.Crosswalk(links_of(every)), min(1, MOST_ROWS / truth["n"].sum())
        rows, table = as_rows(truth, "old", part), sums(truth, "old")
        model = c2c.Recoder("old", "new", crosswalk).fit(as_rows(later, "new", part), rows)
        covered, width = judge_counts(model.estimate(rows, census=True), truth, part)
        model = c2c.Recoder("old", "new", crosswalk, weight="n").fit(sums(later, "new"), table)
        from_sums = judge_counts(model.estimate(table), truth)[0]
        print_row(title, f"{covered:.0%}", f"{width:.2f}", f"{from_sums:.0%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    check_real(Path(sys.argv[1])) if sys.argv[1:] else simulate()

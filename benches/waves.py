"""How near the truth the prior is on real waves, beside version 0.1.0 and cat2cat.

The argument is a folder of real data, with the five files of `dual/`. All rows have both codes,
and the crosswalk is the pairs that occur.
"""

import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import c2c_fast as c2c
from benches.peers import cat2cat_job

RELEASE = "24c42c6"  # version 0.1.0
MOST_ROWS = 1_000_000
IS_COMMON = pl.len().over("old", "new") >= 3
# It runs with the release as its folder, and so imports that.
RELEASED_FIT = """
import pickle, sys, c2c_fast as c2c
links, train, rows = pickle.load(sys.stdin.buffer)
model = c2c.Recoder("old", "new", c2c.Crosswalk(links), min_match=0).fit(train, rows)
pickle.dump(model.expand(links.select("old").unique()), sys.stdout.buffer)
"""


def gss_persons(folder, kind):
    rows = pl.read_parquet(folder / "dual/gss_1980_2010.parquet")
    rows = rows.rename({f"{kind}80": "old", f"{kind}10": "new"}).drop_nulls(["old", "new"])
    return rows.filter(IS_COMMON).with_columns(n=1)


def gss_years(folder, kind):
    rows = pl.read_parquet(folder / f"dual/gss_{kind}_by_year.parquet")
    return rows.filter(IS_COMMON).with_columns(n=1)


def checks(folder):
    """Yield a title, all rows, the rows to be recoded and the training rows. `n` counts people."""
    year, is_odd = pl.col("year"), pl.col("person") % 2 == 1
    for kind, title in (("occ", "GSS occupations"), ("ind", "GSS industries")):
        rows = gss_persons(folder, kind)
        yield f"{title}, odd from even persons", rows, rows.filter(is_odd), rows.filter(~is_odd)
        rows = gss_years(folder, kind)
        waves = rows.filter(year <= 1996), rows.filter(year >= 2002)
        yield f"{title}, 1991-96 from 2002-10", rows, *waves
    for name, title, years, later in (
        ("ons_soc_2000_2010", "UK occupations", (1997, 2001), 2007),
        ("fr_zones_2010_2020", "French zones", (1968, 1999), 2014),
    ):
        rows = pl.read_parquet(folder / f"dual/{name}.parquet")
        for earlier in years:
            waves = rows.filter(year=earlier), rows.filter(year=later)
            yield f"{title}, {earlier} from {later}", rows, *waves


def sums(rows, *by):
    return rows.group_by(by).agg(pl.col("n").sum()).sort(by)


def as_rows(rows, side, part):
    table = sums(rows, side)
    repeats = np.rint(table["n"].to_numpy() * part).astype(int)
    return table.select(side)[np.repeat(np.arange(table.height), repeats)]


def judge(weights, truth, column="wei_auto_c2c"):
    """Return the totals error and the log loss of each link's share."""
    n, share = pl.col("n").fill_null(0), pl.col(column)
    links = weights.rename({"g_new_c2c": "new"}).select("old", "new", column)
    links = links.join(sums(truth, "old", "new"), ["old", "new"], "left")
    links = links.with_columns(surplus=share * n.sum().over("old") - n)
    misplaced = links.group_by("new").agg(pl.col("surplus").sum())["surplus"].abs().sum() / 2
    loss = links.select(-(n * share.clip(1e-6).log()).sum()).item()
    return np.array([misplaced, loss]) / truth["n"].sum()


def fit(links, *data, **options):
    model = c2c.Recoder("old", "new", c2c.Crosswalk(links), min_match=0, **options).fit(*data)
    return model.expand(links.select("old").unique())


def fit_released(release, *data):
    command = [sys.executable, "-W", "ignore", "-c", RELEASED_FIT]
    return pickle.loads(subprocess.check_output(command, input=pickle.dumps(data), cwd=release))


def fit_cat2cat(links, train, rows):

    groups = links.select(code="old").unique()
    result = pl.DataFrame(cat2cat_job(links, groups, train.rename({"new": "code"}))())
    return result.rename({"code": "old", "wei_freq_c2c": "wei_auto_c2c"})


def links_of(rows):
    return rows.select("old", "new").unique().sort("old", "new")


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def compare_waves(folder, release):
    print_row(
        "Check", "Totals error: cat2cat / 0.1.0 / now", "Log loss", "As counts / sums / by sex"
    )
    print_row(*["---"] * 4)
    results = []
    for title, every, truth, later in checks(folder):
        links, part = links_of(every), min(1, MOST_ROWS / truth["n"].sum())
        data = links, as_rows(later, "new", part), as_rows(truth, "old", part)
        fits = fit_cat2cat(*data), fit_released(release, *data), fit(*data)
        results.append(found := np.array([judge(own, truth) for own in fits]))
        forms = [fit(links, None, data[2], sums(later, "new"))] + [
            fit(links, sums(later, "new", *by), sums(truth, "old", *by), weight="n")
            for by in ([], ["sex"])
            if set(by) <= set(every.columns)
        ]
        print_row(
            title,
            " / ".join(f"{each:.1%}" for each in found[:, 0]),
            " / ".join(f"{each:.2f}" for each in found[:, 1]),
            " / ".join(f"{judge(own, truth)[0]:.1%}" for own in forms),
        )
    means = np.exp(np.log(results).mean(axis=0))
    ratios = (" / ".join(f"{each:.2f}" for each in own) for own in (means / means[1]).T)
    print_row("Geometric mean, over 0.1.0's", *ratios, "")


def add_dual_rows(folder, release, sizes=(0, 100, 500, 3000), n_rows=6000, repeats=5):
    every, errors = gss_years(folder, "occ"), []
    links = links_of(every)
    for seed in range(repeats):
        people = every.sample(fraction=1, shuffle=True, seed=seed)
        truth, wave, dual = people[:n_rows], people[n_rows : 2 * n_rows], people[2 * n_rows :]
        assert dual.height >= max(sizes)
        for size in sizes:
            train = pl.concat(
                [dual[:size].select("old", "new"), wave.select("new")], how="diagonal"
            )
            data = links, train, truth.select("old")
            errors.append(
                [judge(own, truth)[0] for own in (fit_released(release, *data), fit(*data))]
            )
    print_row("Dual-coded rows added", *(f"{size:,}" for size in sizes))
    print_row(*["---"] * (1 + len(sizes)))
    means = np.reshape(errors, (repeats, len(sizes), 2)).mean(axis=0)
    for title, own in zip(("0.1.0", "Now"), means.T, strict=True):
        print_row(title, *(f"{each:.1%}" for each in own))


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as release:
        files = subprocess.check_output(["git", "archive", RELEASE, "c2c_fast"])
        subprocess.run(["tar", "-x"], input=files, cwd=release, check=True)
        compare_waves(Path(sys.argv[1]), release)
        print()
        add_dual_rows(Path(sys.argv[1]), release)


if __name__ == "__main__":
    main()

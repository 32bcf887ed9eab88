"""Totals, pruning and a four-wave study at a million rows, beside Polars and cat2cat."""

import polars as pl
from numpy.testing import assert_allclose

import c2c_fast as c2c
from benches import peers
from benches.harness import Table, is_wanted, measure
from benches.simulate import survey

N_ROWS = 1_000_000
SHARE = pl.col("wei_freq_c2c")


def _by_code(frame):
    """Total a frame of expanded rows, from Polars or pandas."""
    pairs = pl.DataFrame({name: frame[name] for name in ("g_new_c2c", "wei_freq_c2c")})
    return (
        pairs.group_by("g_new_c2c")
        .agg(SHARE.sum())
        .filter(SHARE > 0)
        .sort("g_new_c2c")["wei_freq_c2c"]
    )


def totals(n_rows, side):
    data = survey(n_rows)
    old, new = data.old.with_columns(region=pl.col("id") % 16), data.new

    def ours():
        return (
            c2c.Recoder(crosswalk=c2c.Crosswalk(data.links), methods=[])
            .fit(new)
            .totals(old, "region", "x0")
        )

    def by_hand():
        pairs = old.lazy().join(peers.frequency_table(data.links, new), "code")
        return (
            pairs.group_by("region", "g_new_c2c")
            .agg(n_c2c=SHARE.sum(), x0=(SHARE * pl.col("x0")).sum())
            .collect()
        )

    return {"ours": ours, "by hand": by_hand}[side], lambda result: result.sort(
        "region", "g_new_c2c"
    ).select("n_c2c", "x0")


def pruning(n_rows, is_ours):
    from cat2cat.cat2cat_utils import prune_c2c

    data = survey(n_rows)
    pairs = peers.joined(data.links, data.old, data.new).collect()
    if is_ours:
        return lambda: c2c.prune(pairs, "highest"), _by_code
    table = pairs.to_pandas()
    return lambda: prune_c2c(table, lambda shares: shares == shares.max()), _by_code


def study(n_rows, is_ours):
    """Four waves of `n_rows` each, with a revision between the second and the third."""
    import pandas as pd
    from cat2cat.cat2cat_utils import dummy_c2c

    data = survey(2 * n_rows)
    waves = [
        wave[half * n_rows : (half + 1) * n_rows]
        for wave in (data.old, data.new)
        for half in (0, 1)
    ]
    if is_ours:
        long = pl.concat(wave.with_columns(year=year) for year, wave in enumerate(waves))
        return lambda: c2c.harmonize(
            long, crosswalks={2: c2c.Crosswalk(data.links)}, methods=[]
        ), _by_code
    early = [peers.cat2cat_job(data.links, wave, waves[2]) for wave in waves[:2]]
    late = [wave.with_columns(year=2).to_pandas() for wave in waves[2:]]
    return lambda: pd.concat(
        [run() for run in early] + [dummy_c2c(wave, "code") for wave in late]
    ), _by_code


def main():
    table = Table("studies")
    for title, job, sides, peer, goal in (
        ("Totals of 1,000,000, freq", totals, ("ours", "by hand"), "a Polars join and group-by", 2),
        ("Prune 1,000,000 persons", pruning, (True, False), "cat2cat", 25),
        ("Four waves of 1,000,000, freq", study, (True, False), "cat2cat", 25),
    ):
        if is_wanted(title):
            ours, theirs = (measure(job, N_ROWS, side) for side in sides)
            assert_allclose(ours.answer, theirs.answer, atol=1e-6)
            table.faster(title, ours, peer, theirs, goal)


if __name__ == "__main__":
    main()

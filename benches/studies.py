"""A study of four waves of a million rows, beside cat2cat."""

import polars as pl
from numpy.testing import assert_allclose

import c2c_fast as c2c
from benches import peers
from benches.harness import Table, measure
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
    table = Table()
    ours, theirs = (measure(study, N_ROWS, side) for side in (True, False))
    assert_allclose(ours.answer, theirs.answer, atol=1e-6)
    table.faster("Four waves of 1,000,000, freq", ours, "cat2cat", theirs, 25)


if __name__ == "__main__":
    main()

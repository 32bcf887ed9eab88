"""Simulated survey waves. Every row is drawn afresh, so no copy can leak across a split."""

from typing import NamedTuple

import numpy as np
import polars as pl


class Survey(NamedTuple):
    links: pl.DataFrame
    old: pl.DataFrame  # with the new code as `truth`, if that is asked for
    new: pl.DataFrame
    features: list[str]


def survey(
    n_rows,
    n_groups=400,
    k=12,
    n_codes=2500,
    n_features=6,
    levels=0,
    passed=0,
    skew=0,
    seed=0,
    truth=False,
):
    """Two waves of `n_rows`. `skew` is the share of rows that the first group has to itself."""
    random = np.random.default_rng(seed)
    sizes = 2 + random.poisson(k - 2, n_groups)
    group = np.repeat(np.arange(n_groups), sizes)
    code = np.concatenate(
        [
            (g * n_codes // n_groups + random.choice(size + k // 2, size, replace=False)) % n_codes
            for g, size in enumerate(sizes)
        ]
    )
    chance = random.gamma(2, 1, len(code)) / sizes[group]
    chance[group == 0] *= 1 + skew / (1 - skew) * chance.sum() / chance[group == 0].sum()
    centres = random.normal(0, 0.5, (n_codes, n_features))
    old_names = pl.Series([f"{each:05d}" for each in range(n_groups)])
    new_names = pl.Series([f"{100_000 + each}" for each in range(n_codes)])
    features = [f"x{each}" for each in range(n_features)] + ["place"] * bool(levels)

    def wave(names, of_link):
        link = random.choice(len(code), n_rows, p=chance / chance.sum())
        columns = {"id": np.arange(n_rows), "code": names.gather(of_link[link])}
        columns |= {f"x{j}": random.normal(centres[code[link], j]) for j in range(n_features)}
        if levels:
            level = (code[link] + random.geometric(0.05, n_rows)) % levels
            columns["place"] = "place " + pl.Series(level).cast(pl.String)
        columns |= {
            f"other{j}": random.integers(1000, size=n_rows, dtype=np.int32) for j in range(passed)
        }
        return pl.DataFrame(
            columns
            | ({"truth": new_names.gather(code[link])} if truth and names is old_names else {})
        )

    links = pl.DataFrame({"old": old_names.gather(group), "new": new_names.gather(code)}).unique(
        maintain_order=True
    )
    return Survey(links, wave(old_names, group), wave(new_names, code), features)

"""Simulators of job postings and of workers, for the docs and the benchmarks."""

import numpy as np
import polars as pl

from c2c_fast.crosswalk import Crosswalk
from c2c_fast.encoding.skills import cut_lists
from c2c_fast.errors import require_integer
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets, owners

_SKILLS_PER_POSTING, _SKILLS_PER_THEME, _SECTORS = 12, 30, 21


def postings(
    n: int = 20_000, seed: int = 0, *, n_groups: int | None = None, n_skills: int = 1700
) -> pl.DataFrame:
    """Simulate `n` job postings. Nothing in them is real.

    A group has about 8 codes. A posting draws each skill from its code's theme, its group's theme,
    or the market at large.

    Parameters
    ----------
    n
        The number of postings.
    seed
        It sets the market as well as the postings, so split one result to get training and test
        rows.
    n_groups
        By default there is a group per 300 postings, up to 2,700.
    n_skills
        The size of the vocabulary.

    Returns
    -------
    DataFrame
        The columns are ``general_id``, the ``group`` that a posting comes with, its true ``code``,
        a ``sector`` and a list of about 12 ``skills``.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.datasets.postings(100).shape
    (100, 5)
    """
    require_integer("n", n, 1)
    require_integer("seed", seed, 0)
    n_groups = min(max(n // 300, 2), 2700) if n_groups is None else n_groups
    require_integer("n_groups", n_groups, 1)
    require_integer("n_skills", n_skills, 1)
    random = np.random.default_rng(seed)

    def skewed(below: int | Array, size: int | tuple[int, int]) -> Array:
        return np.asarray(random.random(size) ** 2 * below, np.int64)

    link_start = offsets(1 + random.poisson(7, n_groups))
    n_links = int(link_start[-1])
    group = skewed(n_groups, n)
    link = link_start[group] + skewed(np.diff(link_start)[group], n)
    code_names = pl.Series([f"{1 + code % 9}.{code // 9:03d}" for code in range(900)])
    link_code = (random.integers(900, size=n_groups)[owners(link_start)] + np.arange(n_links)) % 900
    sector = np.where(random.random(n) < 0.3, link_code[link] % _SECTORS, skewed(_SECTORS, n))

    skill_start = offsets(1 + random.poisson(_SKILLS_PER_POSTING - 1, n))
    posting = owners(skill_start)
    themes = skewed(n_skills, (n_links + n_groups, _SKILLS_PER_THEME))
    origin = random.random(len(posting))
    theme = np.where(origin < 0.15, link[posting], n_links + group[posting])
    themed = themes[theme, skewed(_SKILLS_PER_THEME, len(posting))]
    skill = np.where(origin < 0.75, themed, skewed(n_skills, len(posting)))
    skill_names = pl.Series([f"skill {number:05d}" for number in range(n_skills)])
    return pl.DataFrame(
        {
            "general_id": "ad" + pl.Series(random.permutation(n)).cast(pl.String).str.zfill(8),
            "group": pl.Series(
                [f"{1000 + each // 4}.{1 + each % 4}" for each in range(n_groups)]
            ).gather(group),
            "code": code_names.gather(link_code[link]),
            "sector": pl.Series([chr(ord("A") + each) for each in range(_SECTORS)]).gather(sector),
            "skills": cut_lists(skill_names.gather(skill), skill_start),
        }
    )


def soc_waves(n: int = 20_000, seed: int = 0) -> dict[int, pl.DataFrame]:
    """Simulate three waves of `n` workers, in the US SOC of 2000, 2010 and 2018.

    The codes are real, and nothing else is.

    Parameters
    ----------
    n
        The number of workers in each wave.
    seed
        Seeds the simulation.

    Returns
    -------
    dict
        The waves of 2008, 2015 and 2022. They have their codes in ``occ00``, ``occ10`` and
        ``occ18``, beside ``female``, ``wage`` and a survey ``weight``.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> list(c2c.datasets.soc_waves(100))
    [2008, 2015, 2022]
    """
    require_integer("n", n, 1)
    require_integer("seed", seed, 0)
    first, second = (
        Crosswalk.official(f"us_soc{old}", f"us_soc{new}").pairs.select(
            pl.col("old").alias(f"occ{old % 100:02}"), pl.col("new").alias(f"occ{new % 100}")
        )
        for old, new in ((2000, 2010), (2010, 2018))
    )
    paths, random = first.join(second, "occ10").sort(pl.all()), np.random.default_rng(seed)
    job = paths["occ18"].rank("dense").to_numpy()
    size, pay, women = random.normal(size=(3, job.max() + 1))[:, job]
    chance, waves = np.exp(1.2 * size), {}
    for year, column in zip((2008, 2015, 2022), paths.columns, strict=True):
        path = random.choice(paths.height, n, p=chance / chance.sum())
        waves[year] = pl.DataFrame(
            {
                column: paths[column].gather(path),
                "female": (random.logistic(women[path]) > 0).astype(np.int8),
                "wage": random.lognormal(3 + 0.4 * pay[path] + 0.02 * (year - 2008), 0.3).round(2),
                "weight": random.lognormal(8, 0.3, n).round(),
            }
        )
    return waves

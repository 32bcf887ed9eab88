"""A small simulated study with every kind of evidence, and its oddities."""

from typing import NamedTuple

import numpy as np
import polars as pl

import c2c_fast as c2c

SURVEY_FEATURES = ["age", "sex", "edu", "exp", "parttime", "salary"]
EVIDENCE = {
    "features": ["u", "v", "flag", "place"],
    "skills": "skills",
    "sector": "sector",
    "weight": "w",
    "id": "id",
}


class Study(NamedTuple):
    crosswalk: c2c.Crosswalk
    train: pl.DataFrame  # new codes
    rows: pl.DataFrame  # old codes, and the new ones as `truth`


def make_study(seed=0, n_rows=600, missing=0.05):
    random = np.random.default_rng(seed)
    links = sorted(
        {(f"G{g}", f"c{c:02d}") for g in range(6) for c in random.choice(12, 1 + g, replace=False)}
    )
    old, new = map(np.array, zip(*links, strict=True))
    centre = random.normal(size=(12, 2))

    def wave(n, first_id):
        link = random.integers(len(links), size=n)
        code = np.array([int(name[1:]) for name in new[link]])
        u = random.normal(centre[code, 0])
        frame = pl.DataFrame(
            {
                "id": first_id + np.arange(n),
                "code": old[link],
                "truth": new[link],
                "u": u,
                "v": 1000 + 50 * (random.normal(centre[code, 1]) + u / 2),
                "flag": random.random(n) < (code + 2) / 16,
                "place": [f"p{(c + random.integers(3)) % 4}" for c in code],
                "skills": [
                    [f"s{(c + s) % 20}" for s in random.integers(8, size=random.integers(5))]
                    for c in code
                ],
                "sector": [f"t{(c + random.integers(2)) % 3}" for c in code],
                "w": random.uniform(0.5, 2, n),
            }
        )
        return frame.with_columns(
            pl.when(pl.Series(random.random(n) >= missing)).then(name).alias(name)
            for name in ("u", "v", "flag", "place", "skills", "sector")
        )

    crosswalk = c2c.Crosswalk(
        {"old": old, "new": new, "n": random.random(len(old))}, share="n", share_kind="amounts"
    )
    train = wave(n_rows, 0).with_columns(code="truth").drop("truth")
    return Study(crosswalk, train, wave(n_rows // 4, n_rows))


def make_waves(n_rows=10_000, seed=0, n_groups=30):
    """Two waves of one population, whose old codes split and overlap. Both have a `truth`."""
    random, n_codes = np.random.default_rng(seed), 3 * n_groups
    group = np.repeat(np.arange(n_groups), 4)
    code = (3 * group + np.tile(np.arange(4), n_groups)) % n_codes
    mass, pay, women = random.gamma(1, 1, len(code)), *random.normal(size=(2, n_codes))
    links = pl.DataFrame({"old": [f"O{g:02}" for g in group], "new": [f"N{c:02}" for c in code]})

    def wave():
        link = random.choice(len(code), n_rows, p=mass / mass.sum())
        return links[link].select(
            code="old",
            truth="new",
            wage=2000 * random.lognormal(0.3 * pay[code[link]], 0.35),
            sex=pl.Series(np.where(random.logistic(women[code[link]]) > 0, "F", "M")),
        )

    return Study(c2c.Crosswalk(links), wave().with_columns(old="code", code="truth"), wave())


def repeated(**counts):
    return {"code": np.repeat(list(counts), list(counts.values()))}


def judged(model, rows, method="auto"):
    """Return a method's metrics on rows that have a `truth`."""
    return model.score(rows, "truth").overall.filter(method=method).row(0, named=True)


def shares(model, rows, method):
    """Return a method's probabilities as a flat array."""
    return model.expand(rows)[f"wei_{method}_c2c"].to_numpy()

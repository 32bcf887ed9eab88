"""`estimate` at a million rows, beside `totals` and beside svy on the expanded rows."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import c2c_fast as c2c
from benches.harness import Table, is_wanted, measure
from benches.simulate import survey

N_ROWS, N_REPLICATES = 1_000_000, 80
REPLICATED = {"replicates": "rep*", "replicate_scale": 4 / N_REPLICATES}
DESIGNS = {
    "": {},
    ", lazily": {},
    ", with an id": {},
    ", 2,000 clusters in 100 strata": {"strata": "stratum", "cluster": "psu"},
}


def fitted(n_rows, features, **options):
    data, random = survey(n_rows), np.random.default_rng(1)
    old, new = (
        wave.with_columns(w=random.lognormal(0, 0.5, n_rows), sex=pl.col("id") % 2)
        for wave in (data.old, data.new)
    )
    old = old.with_columns(psu=pl.col("id") // 2 % 2000, stratum=pl.col("id") // 2 % 100)
    recoder = c2c.Recoder(
        crosswalk=c2c.Crosswalk(data.links),
        features=data.features * features,
        weight="w",
        **options,
    )
    return recoder.fit(new, old), old


def beside_totals(n_rows, features, design, is_estimate):
    model, rows = fitted(n_rows, features, id="id" if "id" in design else None)
    rows = rows.lazy() if "lazily" in design else rows
    if not is_estimate:
        return lambda: model.totals(rows, "sex", "x0").lazy().collect(), lambda table: table["x0"]
    return (
        lambda: model.estimate(rows, "sex", "x0", **DESIGNS[design]).lazy().collect(),
        lambda table: table.filter(statistic="total")["estimate"],
    )


def with_replicates(rows):
    random = np.random.default_rng(2)
    factors = (random.choice([0.3, 1.0, 1.7], rows.height) for _ in range(N_REPLICATES))
    return rows.with_columns(
        (rows["w"] * own).alias(f"rep{at}") for at, own in enumerate(factors, 1)
    )


def beside_svy(n_rows, features, is_ours):
    """Counts, totals and means by code. svy's time leaves out scoring and expanding the rows."""
    import svy

    model, rows = fitted(n_rows, features)
    rows = with_replicates(rows)
    if is_ours:
        sampling = (pl.col("se") ** 2 - pl.col("se_recoding") ** 2).sqrt()
        return (
            lambda: model.estimate(rows, values="x0", **REPLICATED),
            lambda table: table.filter(statistic="mean").select("estimate", sampling),
        )
    pairs = model.expand(rows.select(pl.exclude(r"^rep\d+$")))
    weights = rows.select("w", r"^rep\d+$")
    pairs = pairs.select("g_new_c2c", "x0", one=1.0).with_columns(
        own.gather(pairs["index_c2c"]) * pairs["wei_auto_c2c"] for own in weights
    )
    replicates = svy.SdrWgts(prefix="rep", n_reps=N_REPLICATES)
    svys = svy.Sample(pairs, svy.Design(wgt="w", rep_wgts=replicates)).estimation
    options = {"by": "g_new_c2c", "method": "replication"}
    return (
        lambda: (svys.total(["one", "x0"], **options), svys.mean("x0", **options)),
        lambda results: results[1].to_polars().sort("g_new_c2c").select("est", "se"),
    )


def main():
    table = Table()
    for features, method in ((False, "no features"), (True, "6 features")):
        for design in DESIGNS:
            if is_wanted(title := f"Estimate 1,000,000, {method}{design}"):
                ours, floor = (
                    measure(beside_totals, N_ROWS, features, design, own) for own in (1, 0)
                )
                assert_allclose(ours.answer, floor.answer, atol=1e-6)
                table.within(title, ours, "totals", floor, 3)
        if is_wanted(title := f"Estimate 1,000,000, {method}, 80 replicates"):
            ours, theirs = (measure(beside_svy, N_ROWS, features, own) for own in (True, False))
            assert_allclose(ours.answer, theirs.answer, rtol=1e-6)
            table.faster(title, ours, "svy on expanded rows", theirs, 5)


if __name__ == "__main__":
    main()

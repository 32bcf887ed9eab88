"""How long the official crosswalks take to build, and what titles add to `expand`."""

import warnings

import polars as pl

import c2c_fast as c2c
from benches.harness import Table, best_of, duration, measure
from benches.simulate import survey
from c2c_fast.crosswalk import catalog

CHAINS = [("naics1997", "naics2022"), ("census_occ1990", "census_occ2018"), ("esco", "us_soc2018")]


def expanding(n_rows, has_titles):
    data = survey(n_rows)
    title = pl.format("Workers of the kind {}, not elsewhere classified", "new")
    links = data.links.with_columns(new_title=title) if has_titles else data.links
    model = c2c.Recoder(crosswalk=c2c.Crosswalk(links)).fit(data.new, data.old)
    return lambda: model.expand(data.old), lambda result: result["wei_auto_c2c"].sum()


def main():
    warnings.simplefilter("ignore")
    for ends in CHAINS:
        seconds = best_of(
            lambda ends=ends: (catalog._read.cache_clear(), c2c.Crosswalk.official(*ends))
        )
        print(f"{ends[0]} to {ends[1]}, with reading: {duration(seconds)}")
    ours, plain = (measure(expanding, 1_000_000, own) for own in (True, False))
    assert ours.answer == plain.answer
    Table().within("Expand 1,000,000, with titles", ours, "without", plain, 1.1)


if __name__ == "__main__":
    main()

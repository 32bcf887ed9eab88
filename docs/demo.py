"""The end of `make demo`: a series across a revision of the US SOC, on simulated workers."""

import polars as pl

import c2c_fast as c2c

waves = c2c.datasets.soc_waves()
old, new = waves[2015], waves[2022]
soc = c2c.Crosswalk.official("us_soc2010", "us_soc2018")
model = c2c.Recoder("occ10", "occ18", soc, features="wage", weight="weight").fit(new, apply_to=old)
table = model.estimate(old).filter(pl.col("se_recoding") > 0, statistic="count")

print("\nSimulated workers of 2015, in the largest 2018 occupations that came from a split:\n")
print(f"{'Code':9}{'Title':46}{'Workers':>9}   95% interval")
for row in table.sort("estimate", descending=True).head(5).iter_rows(named=True):
    interval = f"{row['low']:,.0f} to {row['high']:,.0f}"
    print(f"{row['g_new_c2c']:9}{row['title_c2c'][:44]:46}{row['estimate']:9,.0f}   {interval}")
print()

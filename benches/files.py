"""File to file through the command line, and the cost of small jobs."""

import os
import tempfile
from pathlib import Path

import polars as pl
from numpy.testing import assert_allclose

import c2c_fast as c2c
from benches import peers
from benches.harness import (
    Table,
    Timing,
    best_of,
    c2c_command,
    duration,
    is_wanted,
    measure_command,
    size,
)
from benches.simulate import survey

DATA = Path(__file__).parents[1] / "data"
# A fortieth of the output, held in memory and written forty times, so that reading costs little.
COPY = """import polars as pl
out = pl.scan_parquet('{0}/out.parquet')
part = out.head(out.select(pl.len()).collect().item() // 40).collect()
pl.concat([part] * 40).lazy().sink_parquet('{0}/copy.parquet', compression_level={1})"""
DUCKDB = """import duckdb; duckdb.sql('''copy (
    with counts as (select code as new, count(*) as n from '{0}/new.parquet' group by 1),
    shares as (
        select old as code, new as g_new_c2c, count(*) over w as rep_c2c,
            1 / count(*) over w as wei_naive_c2c,
            coalesce(n, 0) / sum(n) over w as wei_freq_c2c
        from '{0}/links.parquet' left join counts using (new) window w as (partition by old))
    select * from read_parquet('{0}/old.parquet', file_row_number = true)
    left join shares using (code)
) to '{0}/duck.parquet' (compression zstd)''')"""


def write_survey(folder, n_rows, **shape):
    data = survey(n_rows, **shape)
    data.links.write_parquet(folder / "links.parquet")
    data.old.write_parquet(folder / "old.parquet")
    data.new.head(1_000_000).write_parquet(folder / "new.parquet")
    return data.features


def recode(folder, features, method, **options):
    files = [
        folder / "old.parquet",
        "--train",
        folder / "new.parquet",
        "--crosswalk",
        folder / "links.parquet",
    ]
    return c2c_command(
        "recode",
        *files,
        "--methods",
        method,
        "--features",
        ",".join(features),
        "-o",
        folder / "out.parquet",
        **options,
    )


def _totals(path, column):
    return (
        pl.scan_parquet(path)
        .group_by("g_new_c2c")
        .agg(pl.col(column).sum())
        .sort("g_new_c2c")
        .collect()[column]
    )


def large_jobs(table, folder):
    million = recode(folder, write_survey(folder, 1_000_000), "lda")
    features = write_survey(folder, 10_000_000)
    ours = recode(folder, features, "lda")
    assert_allclose(_totals(folder / "out.parquet", "wei_lda_c2c").sum(), 10_000_000)
    job = "File to file, 10,000,000, lda"
    table.within(job, ours, "1,000,000 rows", million, 11)
    for settings, level in (("by default", None), ("at our zstd level", 1)):
        floor = measure_command("-c", COPY.format(folder, level), repeats=2)
        table.within(job, ours, f"Polars writing that output {settings}", floor, 1.3)
    duck = measure_command("-c", DUCKDB.format(folder), repeats=2)
    assert_allclose(
        *(_totals(folder / name, "wei_freq_c2c") for name in ("out.parquet", "duck.parquet"))
    )
    table.faster(job, ours, "a DuckDB join with freq", duck, 1)
    wide = recode(folder, write_survey(folder, 100_000, n_groups=3, k=1000), "lda", repeats=1)
    return (
        f"Peak memory at 10,000,000 rows is {ours.peak / million.peak:.2f} times that at 1,000,000 "
        f"(goal 1.5, and under 1 GB). With 1,000 candidates a row it is {size(wide.peak)}."
    )


def small_jobs(table, folder):
    sample = [
        "recode",
        DATA / "occup_2008.parquet",
        "--train",
        DATA / "occup_2010.parquet",
        "--crosswalk",
        DATA / "trans.parquet",
    ]
    sample += ["--features", "age,sex,edu,exp,parttime,salary", "-o", folder / "sample.parquet"]
    own_cache = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache")}
    ours = c2c_command(*sample, repeats=6, environment=own_cache)
    table.within(
        "`c2c recode` of the sample, auto",
        ours,
        "importing Polars and Numba",
        measure_command("-c", "import polars, numba", repeats=5),
        3,
    )
    data = survey(100_000)
    c2c.Recoder(crosswalk=c2c.Crosswalk(data.links), features=data.features).fit(data.new).save(
        folder / "model"
    )
    model = c2c.load(folder / "model")
    rows = data.old.head(100)
    shares = peers.frequency_table(data.links, data.new).collect()
    ours_100, join = (
        Timing(best_of(run, 300), 0, None)
        for run in (
            lambda: model.predict(rows),
            lambda: rows.join(shares, "code", "left", maintain_order="left"),
        )
    )
    table.within("Predict 100 rows, auto", ours_100, "a Polars join of them", join, 10)
    first, helping = duration(ours.first), duration(c2c_command("--help").seconds)
    return f"The first run, which compiles, takes {first} (goal 15 s). `--help` takes {helping}."


def main():
    table = Table()
    with tempfile.TemporaryDirectory() as folder:
        remarks = [
            jobs(table, Path(folder))
            for jobs in (large_jobs, small_jobs)
            if is_wanted(jobs.__name__)
        ]
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    main()

"""What the alarms cost, and a job from one partitioned folder to another."""

import contextlib
import statistics
import tempfile
from pathlib import Path
from unittest import mock

import polars as pl
from numpy.testing import assert_allclose

import c2c_fast as c2c
from benches.harness import best_of, c2c_command, duration, size
from benches.simulate import survey
from benches.sweep import cli


@contextlib.contextmanager
def unchecked():
    """With no evidence counted, the alarms have nothing to compare."""
    with mock.patch("c2c_fast.apply.diagnostics.Diagnostics.add_evidence", lambda *_: None):
        yield


def added_by_checks(run):
    """Return the median of many pairs of runs, since the gap is within the noise of one."""
    ratios = []
    for _ in range(15):
        with unchecked():
            bare = best_of(run, 2)
        ratios.append(best_of(run, 2) / bare)
    return statistics.median(ratios) - 1


def main():
    data = survey(10_000_000)
    rows, train = data.old.head(1_000_000), data.new.head(1_000_000)
    recoder = c2c.Recoder(crosswalk=c2c.Crosswalk(data.links), features=data.features)
    model = recoder.fit(train, rows)
    with tempfile.TemporaryDirectory() as name:
        saved, lake, coded = (Path(name) / own for own in ("model", "lake", "coded"))
        model.save(saved)
        data.old.with_columns(month=pl.col("id") % 10).write_parquet(lake, partition_by="month")
        month = "apply", saved, lake / "month=0", "--as", "predict", "-o", f"{name}/month/"
        for job, run in {
            "predict": lambda: model.predict(rows),
            "expand": lambda: model.expand(rows),
            "c2c apply --as predict": lambda: cli(*month),
        }.items():
            print(f"Checks add {added_by_checks(run):.1%} to {job}.", flush=True)
        for result, column in (("predict", pl.len()), ("expand", pl.col("wei_auto_c2c").sum())):
            job = c2c_command("apply", saved, lake, "--as", result, "-o", f"{coded}/", repeats=2)
            found = pl.scan_parquet(coded).select(column).collect().item()
            assert_allclose(found, data.old.height)
            print(f"10,000,000 rows, {result}: {duration(job.seconds)}, {size(job.peak)}.")


if __name__ == "__main__":
    main()

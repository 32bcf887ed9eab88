"""Run a step over files, and keep an account of each partition or file as well as of the whole."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from c2c_fast.apply.cells import Summary
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.run import Run
from c2c_fast.cli.inputs import InputRows
from c2c_fast.io.paths import partition_keys


class Batches:
    """The batches of a job. Each partition is one, or each file if there are no partitions."""

    def __init__(self, whole: Diagnostics, columns_read: Collection[str | None]) -> None:
        self.whole, self._columns_read = whole, columns_read
        self.by_name = defaultdict[str, Diagnostics](lambda: Diagnostics(whole.model))

    def _name(self, path: Path) -> str:
        """Rows that were split by a column that the model reads are unlike the whole by design."""
        keys = partition_keys(path)
        free = (f"{key}={value}" for key, value in keys.items() if key not in self._columns_read)
        return "/".join(free) if keys else str(path)

    def results(self, run: Run, rows: InputRows) -> Iterator[pl.DataFrame]:
        """Yield the result for some of the files."""
        groups = [(name, rows.only(own)) for name, own in itertools.groupby(rows.parts, self._name)]
        if isinstance(run.step, Summary) and len(groups) > 1:  # Sums need all rows in one stream.
            for name, own in groups:
                run.inspect(own.frame, self.by_name[name])
            yield from self._stream(run, rows, self.whole)
            return
        for name, own in groups:
            diagnostics = Diagnostics(self.whole.model, total=self.whole)
            yield from self._stream(run, own, diagnostics)
            self.whole.merge_findings(diagnostics)
            self.by_name[name].merge(diagnostics)

    def _stream(
        self, run: Run, rows: InputRows, diagnostics: Diagnostics
    ) -> Iterator[pl.DataFrame]:
        parts = run.parts(rows.frame, int(self.whole.counts["rows_in"]))
        for result in run.streamed(parts, diagnostics, audit=True):
            diagnostics.raise_if_asked(totals=False)
            yield result

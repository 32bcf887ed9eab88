"""The account of a run: where every row went, and the warnings that follow from it."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.crosswalk.catalog import suggest_schemes
from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.misses import describe_misses
from c2c_fast.encoding.tally import Tally
from c2c_fast.errors import (
    FallbackWarning,
    MethodError,
    UnmatchedCodeError,
    UnmatchedWarning,
    counted,
    listed,
    warn,
)
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.methods.scorer import Batch, Scorer

# Who decided a row. The last stands for the method's own label.
DECIDERS = ("no_match", "single_candidate", "frequency", "failed", "method")
NO_MATCH, SINGLE, FREQUENCY, FAILED, BY_METHOD = range(5)

_MOST_MISSED_CODES = 10_000
_STAND_INS = {
    "freq": "took the frequency weights",
    "naive": "took equal weights",
    "na": "have null weights",
}


def deciders(model: ModelState, batch: Batch, method: str) -> Array:
    """Return each row's position in `DECIDERS`."""
    links = model.links
    decider = np.where(batch.size > 1, np.uint8(BY_METHOD), np.uint8(SINGLE))
    decider[links.is_dead_end.take(batch.group)] = NO_MATCH
    if model.scorers[method].evidence:
        scores = batch.predicted(model.scorers[method])
        if scores.informed is not None:
            decider[(decider == BY_METHOD) & ~scores.informed] = FREQUENCY
        if scores.failed is not None and model.on_fail == "na":
            decider[np.isnan(scores.probability[batch.start[:-1]])] = FAILED
    return decider


@dataclass
class _Failure:
    cause: str
    rows: int = 0
    groups: set[str] = field(default_factory=set)


class Diagnostics:
    """Counts of one run. Threads add to it."""

    def __init__(
        self,
        model: ModelState,
        continuing: "Diagnostics | None" = None,
        total: "Diagnostics | None" = None,
    ) -> None:
        """A run that is `continuing` another, such as an earlier fold, keeps its failures.

        Whatever it counts, the `total` of several runs counts too.
        """
        self.model, self._total = model, total
        self.counts: defaultdict[str, float] = defaultdict(int)
        self._missed: pl.DataFrame | None = None
        self._failures: dict[str, _Failure] = continuing._failures if continuing else {}
        self._warned: set[str | None] = set()
        self.evidence: tuple[Tally, Array] | None = None  # with the rows of each group
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        """What it has counted travels between machines, to be merged there."""
        return {name: vars(self)[name] for name in ("counts", "_missed", "_failures", "evidence")}

    def merge(self, other: "Diagnostics") -> "Diagnostics":
        """Add the counts of other rows."""
        self.add(**other.counts)
        return self.merge_findings(other)

    def merge_findings(self, other: "Diagnostics") -> "Diagnostics":
        """Add their misses, evidence and failures, which a `total` does not get as they come."""
        if other._missed is not None:
            self._add_missed(other._missed)
        if other.evidence is not None:
            self._add_tally(*other.evidence)
        for name, failure in other._failures.items():
            own = self._failures.setdefault(name, _Failure(failure.cause))
            own.rows += failure.rows
            own.groups |= failure.groups
        return self

    def add(self, **amounts: float | Decimal) -> None:
        """Add to some counts of rows, or sums of survey weight."""
        with self._lock:
            for name, amount in amounts.items():
                self.counts[name] += amount if isinstance(amount, int) else float(amount)
        if self._total:
            self._total.add(**amounts)

    def add_misses(self, values: pl.Series) -> None:
        """Record the codes of rows that have no candidate."""
        self.add(unmatched=len(values))
        self._add_missed(values.rename("code").value_counts(name="rows").cast({"rows": pl.Int64}))

    def _add_missed(self, missed: pl.DataFrame) -> None:
        with self._lock:
            if self._missed is not None:
                missed = pl.concat([self._missed, missed]).group_by("code").sum()
            self._missed = missed.top_k(_MOST_MISSED_CODES, by="rows")

    def add_evidence(self, batch: Batch, encoder: Encoder) -> None:
        """Record what a batch's evidence looks like."""
        group_rows = np.bincount(batch.group, minlength=self.model.links.n_groups)
        self._add_tally(Tally.of(encoder, batch.rows, batch.frame()), group_rows)

    def _add_tally(self, tally: Tally, group_rows: Array) -> None:
        with self._lock:
            if self.evidence is not None:
                tally, group_rows = tally + self.evidence[0], group_rows + self.evidence[1]
            self.evidence = tally, group_rows

    def add_outcome(self, model: ModelState, batch: Batch, method: str) -> Array:
        """Record who decided each row of a batch, and how surely. Return the `deciders`."""
        scorer, decider = model.scorers[method], deciders(model, batch, method)
        if scorer.evidence is None:
            best = np.maximum.reduceat(scorer.prior.probability, batch.links.start[:-1])[
                batch.group
            ]
        else:
            best = batch.predicted(scorer).probability[batch.best(scorer)]
        by_decider = np.bincount(decider, minlength=len(DECIDERS)).tolist()
        self.add(**dict(zip(DECIDERS, by_decider, strict=True)), scored=len(batch))
        self.add(confidence=float(np.nansum(best * scorer.coverage(batch))))
        return decider

    def add_failures(self, batch: Batch, scorers: Mapping[str, Scorer]) -> None:
        """Record the rows on which methods failed, of those that have scored the batch."""
        sources = self.model.links.sources.with_null
        for name, scorer in scorers.items():
            if (scores := batch.predictions.get(scorer)) and scores.failed is not None:
                with self._lock:
                    failure = self._failures.setdefault(name, _Failure(scores.cause))
                    failure.rows += int(scores.failed.sum())
                    failure.groups.update(sources.gather(np.unique(batch.group[scores.failed])))

    def announce(self, totals: bool = True) -> None:
        """Raise or warn, once each, about misses and failures. Mid-stream there are no `totals`."""
        with self._lock:
            missed, failures = self._missed, dict(self._failures)
        if missed is not None and None not in self._warned:
            self._warned.add(None)
            self._announce_misses(totals)
        for name in failures.keys() - self._warned:
            self._warned.add(name)
            self._announce_failure(name, failures[name], totals)

    def raise_if_asked(self, totals: bool = True) -> None:
        """Stop at once where the settings ask for an error, and leave warnings for the end."""
        model = self.model
        if (self._missed is not None and model.unmatched == "error") or (
            self._failures and model.on_fail == "error"
        ):
            self.announce(totals)

    def shares(self) -> dict[str, float]:
        """Return what became of the rows, as shares of them. Scored ones have a confidence too."""
        counts, sources = self.counts.copy(), self.model.links.sources
        blank = unlisted = 0.0
        if self._missed is not None:
            code, n_missed = self._missed["code"], self._missed["rows"].to_numpy()
            blank = int(n_missed @ as_codes(code, sources.missing_codes).is_null().to_numpy())
            unlisted = counts["unmatched"] - int(n_missed @ sources.contains(code).to_numpy())
        n_rows = counts["rows_in"]
        rows = {"coded": n_rows - blank, "listed": n_rows - unlisted}
        rows["matched"] = n_rows - counts["unmatched"]
        if counts["scored"]:
            rows["fallen_back"] = counts["frequency"] + counts["failed"]
            rows["confidence"] = counts["confidence"]
        return {name: amount / max(n_rows, 1) for name, amount in rows.items()}

    def require_matched(self, share: float) -> None:
        """Raise if less than a `share` of the rows had a candidate."""
        if self.counts["unmatched"] > (1 - share) * self.counts["rows_in"]:
            raise UnmatchedCodeError(
                f"{self.describe_misses()}\nUnder {share:.0%} of the rows match."
            )

    def describe_misses(self, totals: bool = True) -> str:
        """Say how many rows had no candidate, and why. There must be some."""
        links, missed = self.model.links, self._missed
        assert missed is not None
        extent = f"{self.counts['unmatched']:,} of {counted(self.counts['rows_in'], 'row')}"
        extent = extent if totals else "some rows"
        causes = describe_misses(
            missed["code"], missed["rows"], links.sources, links.targets, totals
        )
        causes += suggest_schemes(missed["code"], missed["rows"], links.sources)
        return f"Column {self.model.source!r} gives no candidate for {extent}.\n{causes}"

    def _announce_misses(self, totals: bool) -> None:
        found = self.describe_misses(totals)
        if self.model.unmatched == "error":
            raise UnmatchedCodeError(
                f"{found}\nCorrect the codes, or pass unmatched='keep' to keep those rows with a "
                "null code."
            )
        warn(f"{found}\nThose rows are kept, with a null code.", UnmatchedWarning)

    def _announce_failure(self, name: str, failure: _Failure, totals: bool) -> None:
        model = self.model
        codes = listed(sorted(failure.groups, key=str))
        extent = f"{counted(failure.rows, 'row')} in {counted(len(failure.groups), 'group')}"
        extent = extent if totals else "some rows"
        message = f"The method {name!r} failed for {extent} ({codes}): {failure.cause}."
        if model.on_fail == "error":
            raise MethodError(f"{message} Change the method, or pass on_fail='freq'.")
        if model.fail_warn:
            warn(f"{message} Those rows {_STAND_INS[model.on_fail]}.", FallbackWarning)

    def as_dict(self) -> dict[str, float]:
        """Return the figures that a scheduler would check."""
        counts = self.counts.copy()
        counts["fallen_back"] = counts["frequency"] + counts["failed"]
        figures = ["rows_in", "rows_out", "unmatched", "fallen_back", "single_candidate", "respelt"]
        figures += ["weight_in", "weight_out", "weight_unmatched"]
        return {name: counts[name] for name in figures}

    def summary(self, method: str) -> str:
        """Return those figures in one line."""
        figures = self.as_dict()
        line = "{} in, {rows_out:,} out, {unmatched:,} unmatched, {fallen_back:,} fallen back to "
        line += "frequency; {:,} by {}, {single_candidate:,} with a single candidate"
        if figures["respelt"]:
            line += ". {respelt:,} matched by letter case or zero-padding"
        rows, label = counted(figures["rows_in"], "row"), self.model.scorers[method].label or method
        return f"{line}.".format(rows, self.counts["method"], label, **figures)

"""Judge a run once all its rows are in: the table of checks, and the error at a gross break."""

from collections.abc import Mapping, Sequence

import polars as pl

from c2c_fast.apply.checks import LEAST_ROWS, EvidenceCheck, Finding, check_matches, describe_loss
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.errors import AlarmError, AlarmWarning, UnmatchedCodeError, listed, warn

_SCHEMA = {
    "check": pl.String,
    "column": pl.String,
    "expected": pl.Float64,
    "found": pl.Float64,
    "cause": pl.String,
}


def check_table(run: Diagnostics, methods: Sequence[str], method: str) -> pl.DataFrame:
    """Return the result of `Model.check`, for some methods and the one of them that decides."""
    model, shares, n_rows = run.model, run.shares(), run.counts["rows_in"]
    findings = [check_matches(model, shares, n_rows)]
    if n_rows and run.evidence:
        findings += EvidenceCheck(model, methods, *run.evidence).findings()
    expected = model.profile.outcome if method == model.default_method else {}
    for name in ("fallen_back", "confidence"):
        findings.append(Finding(name, None, expected.get(name), shares.get(name)))
    table = pl.DataFrame(findings, _SCHEMA, orient="row")
    table = table.with_columns(pl.when(n_rows > 0).then("found").alias("found"))
    return table.insert_column(4, table["cause"].is_not_null().alias("alarm"))


def _causes(run: Diagnostics, methods: Sequence[str]) -> tuple[list[str], bool, str]:
    """Return what is grossly wrong, whether that is the codes, and any lesser loss of evidence."""
    if (n_rows := run.counts["rows_in"]) < LEAST_ROWS:
        return [], False, ""
    mismatch = check_matches(run.model, run.shares(), n_rows).alarm
    causes, losses = [mismatch] if mismatch else [], ""
    if mismatch and run.counts["unmatched"]:
        causes.append(run.describe_misses())
    if run.evidence:
        evidence = EvidenceCheck(run.model, methods, *run.evidence)
        causes += [own.alarm for own in evidence.findings() if own.alarm]
        losses = " ".join(map(describe_loss, evidence.weakened))
    return causes, bool(mismatch), losses


def sound_alarms(
    run: Diagnostics,
    methods: Sequence[str],
    force: bool,
    batches: Mapping[str, Diagnostics] | None = None,
) -> None:
    """Raise at a gross break, or with `force` warn of it. A lesser loss of evidence warns.

    The run's named `batches` are judged too, since many good months would hide a bad one.
    """
    causes, mismatch, losses = _causes(run, methods)
    subject = "These rows"
    if not causes:
        judged = ((name, _causes(own, methods)) for name, own in (batches or {}).items())
        if broken := {name: own for name, own in judged if own[0]}:
            subject = f"The rows in {listed(broken)}"
            causes, mismatch, _ = next(iter(broken.values()))
    if not causes:
        if losses:
            warn(f"{losses} The rows are recoded by their other evidence.", AlarmWarning)
        return
    found = "\n".join([f"{subject} are not like those that the model was made for.", *causes])
    if not force:
        raise (UnmatchedCodeError if mismatch else AlarmError)(
            f"{found}\nCorrect the rows, or fit a model for them. To recode them as they are, pass "
            "force=True (--force)."
        )
    warn(found, AlarmWarning)

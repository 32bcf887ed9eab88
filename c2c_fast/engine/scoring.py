"""Judge a fitted model on rows whose true codes are known."""

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.evidence import Schema
from c2c_fast.engine import names
from c2c_fast.engine.account import Account
from c2c_fast.engine.fitted import Fitted
from c2c_fast.engine.judging import Cases, Judge, list_groups
from c2c_fast.errors import InputError, counted
from c2c_fast.report.build import OK
from c2c_fast.report.report import Report
from c2c_fast.tables.frames import empty_columns, read_weights, require_column, require_numeric


def require_truth(fitted: Fitted, schema: Schema, truth: str) -> None:
    """Raise unless rows have the true codes and the weights that scoring needs."""
    require_column(schema, truth, "`truth`")
    if fitted.weight is not None:
        require_numeric(schema, fitted.weight, "the model's `weight`")
    if truth == fitted.source:
        raise InputError(
            f"`truth` and `source` are both {truth!r}. Scoring needs rows with two codes: pass "
            "truth= the column of known codes. With one code per row, use Recoder.evaluate."
        )


def score(fitted: Fitted, frame: pl.DataFrame, truth: str) -> Report:
    """Score every row that has a true code. One with no candidate scores probability 0."""
    links, account = fitted.links, Account(fitted)
    names.require_unrecoded(frame.columns, [])
    fitted.require_columns(frame.schema, fitted.scorers, empty_columns(frame))
    require_truth(fitted, frame.schema, truth)
    weight = read_weights(frame, fitted.weight).to_numpy()
    has_truth = as_codes(frame[truth], links.targets.missing_codes).is_not_null().to_numpy()
    rows = np.flatnonzero(has_truth & (weight > 0))
    if not len(rows):
        raise InputError(f"No row has a code in column {truth!r}, and a weight, to be scored on.")
    group = links.match_groups(frame, fitted.source)[0][rows]
    code = links.targets.find(frame[truth])[rows]
    account.add(rows_in=len(rows))
    if fitted.source is not None and links.is_dead_end[group].any():
        account.add_misses(frame[fitted.source].gather(rows[links.is_dead_end[group]]))
    judge, link = Judge(frame, links), links.find(group, code)
    judge.add(fitted, Cases(rows, group, link, group, code, weight[rows]), account)
    account.announce()
    remarks = {
        "have no true code or no weight, and were left out": frame.height - len(rows),
        "have a true code that is no candidate, and score probability 0": int((link < 0).sum()),
    }
    notes = [f"{n:,} of {counted(frame.height, 'row')} {what}." for what, n in remarks.items() if n]
    groups = list_groups(links, None, [OK] * links.n_groups).filter(
        np.bincount(group, minlength=links.n_groups) > 0
    )
    return judge.report(groups, fitted.id, f"Scored against column {truth!r}", notes)

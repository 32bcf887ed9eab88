"""Finish a model's profile: what became of a sample of the rows that it was made for."""

from dataclasses import replace

import numpy as np
import polars as pl

from c2c_fast.apply.blocks import Part, map_blocks
from c2c_fast.apply.checks import LEAST_ROWS, describe_loss
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.encoding.frames import column_of, gather
from c2c_fast.encoding.tally import Tally
from c2c_fast.errors import AlarmWarning, warn
from c2c_fast.fit.relabel import keeping_rows
from c2c_fast.fit.state import ModelState
from c2c_fast.parallel.partitions import Source

_SAMPLE_ROWS = 4000


def with_expectations(model: ModelState, train: Source, apply_to: Source | None) -> ModelState:
    """Try a model on `apply_to`, or else on training rows that have a source code."""
    rows = train if apply_to is None else apply_to
    is_new_code = apply_to is None and model.source == model.target
    if is_new_code or not (model.source is None or model.source in rows.schema):
        return model
    present = model.encoder.accepted(rows.schema)
    sample = _sample(rows, [*filter(None, [model.source]), *present])
    if sample.height < LEAST_ROWS // 2:
        return model
    absent = [name for name in model.encoder.columns if name not in sample]
    sample = sample.with_columns(pl.lit(None).alias(name) for name in absent)
    # On its own training rows, a model is surer than it will ever be again.
    outcome = _try_out(model, sample, with_evidence=apply_to is not None and not absent)
    profile = replace(model.profile, outcome=outcome)
    if apply_to is not None and present:
        tally = Tally.of(model.encoder, model.encoder.encode(sample), sample)
        found = tuple(own for own in tally.profiles(model.encoder) if own.name in present)
        profile = replace(profile, apply_to=found)
        due = {own[:2]: own.unseen for own in profile.training if profile.n_rows >= LEAST_ROWS}
        for own in found:
            if 1 - own.unseen < (1 - due.get(own[:2], 1)) / 2:
                warn(
                    f"{describe_loss(own._replace(missing=0))} Write them in the rows to be "
                    "recoded as in the training rows, or they count as missing.",
                    AlarmWarning,
                )
    return replace(model, profile=profile)


def _sample(rows: Source, columns: list[str]) -> pl.DataFrame:
    """Draw some rows, each part giving its share."""

    def thin(frame: pl.DataFrame, n_rows: int) -> pl.DataFrame:
        if frame.height <= n_rows:
            return frame
        return gather(frame, np.random.default_rng(0).choice(frame.height, n_rows, replace=False))

    def merge(*both: tuple[int, pl.DataFrame]) -> tuple[int, pl.DataFrame]:
        total = max(both[0][0] + both[1][0], 1)
        return total, pl.concat(thin(own, -(-_SAMPLE_ROWS * n // total)) for n, own in both)

    parts = rows.partition(columns or [*rows.schema][:1])
    return parts.reduce(lambda part: (part.height, thin(part, _SAMPLE_ROWS)), merge)[1]


def _try_out(model: ModelState, sample: pl.DataFrame, with_evidence: bool) -> dict[str, float]:
    model, method = keeping_rows(model, sample), model.default_method
    diagnostics = Diagnostics(model)
    group = model.links.match_groups(sample, model.source)[0]
    diagnostics.add(rows_in=sample.height)
    if model.source is not None and (is_missed := model.links.is_dead_end[group]).any():
        diagnostics.add_misses(column_of(sample, model.source).filter(is_missed))
    scorer = model.scorers[method]
    # With a model for each group, a sample would cost as much as all rows.
    if scorer.evidence is None or (with_evidence and not scorer.is_groupwise):
        part = Part(sample, pl.int_range(sample.height, eager=True), group)
        scored = map_blocks(
            lambda _, batch: diagnostics.add_outcome(model, batch, method),
            [part],
            model,
            [method],
            diagnostics,
        )
        list(scored)
    return diagnostics.shares()

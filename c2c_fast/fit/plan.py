"""The one path from training rows to fitted methods, for `fit`, `evaluate` and Spark alike."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from c2c_fast.encoding.fields import FIELDS, Encoder
from c2c_fast.encoding.frames import (
    Schema,
    Table,
    column_of,
    read_weights,
    require_column,
    require_numeric,
)
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.encoding.text import require_scalar, row_keys
from c2c_fast.errors import InputError, logger
from c2c_fast.fit.counts import ClassCounts, count_classes, count_sources, read_counts, read_shares
from c2c_fast.fit.settings import Settings
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.registry import BASELINES, METHODS
from c2c_fast.parallel.partitions import Partitions, Source
from c2c_fast.priors.rules import RULES, Margins, Rule


def training_columns(settings: Settings, schema: Schema) -> list[str]:
    """Check the training rows' columns, and return those that fitting reads."""
    require_column(schema, settings.target, "`target`")
    if settings.crosswalk is None and settings.source is not None:
        require_column(schema, settings.source, "`source`")
    for own in FIELDS.values():
        for name in settings.columns_of(own.role):
            if own.role == "features":  # Its type matters only if a method reads it.
                require_column(schema, name, "a feature")
            else:
                own.kind_of(schema, name)
    if settings.id is not None:
        require_scalar(settings.id, require_column(schema, settings.id, "`id`"))
    if settings.weight is not None:
        require_numeric(schema, settings.weight, "`weight`")
    used = [settings.target, settings.source, settings.weight, settings.id]
    used += itertools.chain(*settings.evidence.values())
    return list(dict.fromkeys(name for name in used if name is not None and name in schema))


def prepare_training(
    settings: Settings,
    parts: Partitions,
    schema: Schema,
    classes: ClassCounts,
    source_counts: Array | None = None,
    counts: Table | None = None,
    rules: Mapping[str, Rule] = RULES,
) -> Training:
    """Label and encode the training rows, for the methods to take their sums from."""
    links = classes.links
    if settings.evidence:
        # What these functions capture may travel to other machines, so it holds no estimator.
        columns = replace(settings, methods=[])
        labelled = parts.map(functools.partial(_keep_labelled, columns, classes))
        encoder = Encoder.learn(labelled.map(lambda part: part[0]), schema, settings.evidence)
        parts = labelled.map(functools.partial(_encode, encoder, settings.id))
    else:  # Priors need only the counts, so no row is labelled or encoded.
        encoder = Encoder.of({})
    margins = Margins(
        links,
        classes.class_rows,
        classes.class_weight,
        None if counts is None else read_counts(counts, links),
        source_counts,
        read_shares(settings, links),
        list(classes.notes),
    )
    return Training(margins, rules, encoder, parts, settings.seed, settings.weight is not None)


def _keep_labelled(
    settings: Settings, classes: ClassCounts, frame: pl.DataFrame
) -> tuple[pl.DataFrame, Array, Array]:
    label = classes.labels(frame, settings)
    weight = read_weights(frame, settings.weight).to_numpy() / classes.mean_weight
    is_kept = (label >= 0) & (weight > 0)
    if is_kept.all():
        return frame, label, weight
    return frame.filter(is_kept), label[is_kept], weight[is_kept]


def _encode(
    encoder: Encoder, id: str | None, part: tuple[pl.DataFrame, Array, Array]
) -> LabelledRows:
    frame, label, weight = part
    unit = np.zeros(frame.height, np.uint64)
    if id is not None:
        unit = np.where(
            column_of(frame, id).is_null().to_numpy(), unit, row_keys(unit, column_of(frame, id))
        )
    return LabelledRows(encoder.encode(frame).fields).with_fields(
        label=label, weight=weight, unit=unit
    )


def require_training(settings: Settings, training: Training) -> None:
    """Refuse a fit that would have nothing to learn from."""
    if training.margins.class_rows.any():
        return
    has_amounts = training.margins.counts.any() or training.margins.share is not None
    is_only_naive = [part.name for part in settings.components] == ["naive"]
    if any(part.needs for part in settings.components) or not (has_amounts or is_only_naive):
        raise InputError(
            f"No training row has a code in column {settings.target!r} that is a candidate, with "
            f"{settings.min_support} or more rows. Check the rows, `direction` and `min_support`; "
            "for the baselines alone, `counts` can stand in for training rows."
        )


def fit_methods(settings: Settings, training: Training, methods: dict[str, Method]) -> ModelState:
    """Fit the baselines and the given methods."""
    everything = {name: METHODS[name] for name in BASELINES} | methods
    scorers = {name: training.fit(method) for name, method in everything.items()}
    return ModelState(
        settings.source,
        settings.target,
        settings.weight,
        settings.id,
        settings.direction,
        settings.unmatched,
        settings.on_fail,
        bool(settings.fail_warn),
        int(settings.seed),
        default_method=next(iter(methods), "freq"),
        recipes={name: repr(method) for name, method in everything.items()},
        notes=tuple(training.margins.notes),
        links=training.links,
        encoder=training.encoder,
        scorers=scorers,
    )


def fit_sources(
    settings: Settings, train: Source, apply_to: Source | None, counts: Table | None = None
) -> ModelState:
    """Fit on rows that may be in memory, in a stream or on a cluster."""
    parts = train.partition(training_columns(settings, train.schema))
    classes = count_classes(settings, parts, train.schema)
    # How the training rows write their own source codes says nothing of other rows.
    links, source_counts = classes.links.padded_for(sources=pl.Series(dtype=pl.String)), None
    if apply_to is not None and settings.source is not None:
        others = apply_to.partition(_counted_columns(settings, apply_to.schema))
        links, source_counts = count_sources(settings, links, others, apply_to.schema)
    training = prepare_training(settings, parts, train.schema, classes, source_counts, counts)
    require_training(settings, training)
    model = replace(fit_methods(settings, training, settings.named_methods), links=links)
    for note in model.notes:
        logger.info("%s", note)
    return model


def _counted_columns(settings: Settings, schema: Schema) -> list[str]:
    require_column(schema, str(settings.source), "`source`")
    if settings.weight is None or settings.weight not in schema:
        return [str(settings.source)]
    require_numeric(schema, settings.weight, "`weight`")
    return [str(settings.source), settings.weight]

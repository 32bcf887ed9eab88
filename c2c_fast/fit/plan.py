"""The one path from training rows to fitted methods, for `fit`, `evaluate` and Spark alike."""

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.pairs import sides
from c2c_fast.encoding.fields import FIELDS, Encoder, Text
from c2c_fast.encoding.frames import (
    Schema,
    Table,
    column_of,
    gather,
    read_weights,
    require_column,
    require_numeric,
)
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.encoding.text import require_scalar, row_keys
from c2c_fast.errors import InputError, counted, listed, logger
from c2c_fast.fit.counts import ClassCounts, count_classes, count_sources, read_counts
from c2c_fast.fit.examples import read_examples
from c2c_fast.fit.known_totals import meet_totals
from c2c_fast.fit.profile import profile_training
from c2c_fast.fit.settings import Settings
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.methods.auto.folds import Sample
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.registry import BASELINES, METHODS
from c2c_fast.parallel.partitions import Partitions, Source
from c2c_fast.priors.margins import Margins
from c2c_fast.priors.rules import RULES, Rule
from c2c_fast.priors.waves import Wave

# A feature with this many levels, and this many words a level, looks like free text.
_MANY_LEVELS, _WORDS_IN_TEXT = 100, 1.5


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
    sources: Wave | None = None,
    counts: Table | None = None,
    rules: Mapping[str, Rule] = RULES,
    examples: Table | None = None,
) -> Training:
    """Label and encode the training rows, for the methods to take their sums from."""
    links = classes.links
    index = None if examples is None else read_examples(examples, settings, links)
    if settings.evidence:
        # What these functions capture may travel to other machines, so it holds no estimator.
        columns = replace(settings, methods=[])
        labelled = parts.map(functools.partial(_keep_labelled, columns, classes))
        references = [links.targets.titles, None if index is None else index.texts]
        encoder = Encoder.learn(
            labelled.map(lambda part: part[0]),
            schema,
            settings.evidence,
            [own for own in references if own is not None],
        )
        parts = labelled.map(functools.partial(_encode, encoder, settings.id))
    else:  # Priors need only the counts, so no row is labelled or encoded.
        encoder = Encoder.of({})
    crosswalk = settings.crosswalk
    margins = Margins(
        links,
        sources,
        classes.targets,
        classes.dual,
        given=None if counts is None else read_counts(counts, links),
        share=classes.share,
        is_share_reversed=crosswalk is not None
        and crosswalk.share_kind == sides(settings.direction)[1],
        are_links_learnt=crosswalk is None and settings.source is not None,
        notes=list(classes.notes),
        parents=classes.parents,
    )
    if n_partial := int(
        (classes.parents.detailed if classes.parents else links).is_remainder.sum()
    ):
        margins.note(
            f"The published shares of {counted(n_partial, 'code')} lead in part to no counterpart. "
            "With the methods auto and share, that part goes to the null code."
        )
    for remark in [*(index.notes if index else ()), *_suggest_text(encoder), *_unread(settings)]:
        margins.note(remark)
    is_weighted = settings.weight is not None
    return Training(
        margins,
        rules,
        classes.class_rows,
        classes.class_weight,
        encoder,
        parts,
        settings.seed,
        is_weighted,
        examples=index.encoded(encoder) if index else None,
    )


def _suggest_text(encoder: Encoder) -> Iterator[str]:
    for column in encoder["levels"].columns:
        levels = column.vocabulary.texts
        n_words = int(levels.str.count_matches(r"\w+").sum())
        if len(levels) >= _MANY_LEVELS and n_words >= _WORDS_IN_TEXT * len(levels):
            yield (
                f"The feature {column.name!r} looks like free text, but each of its "
                f"{len(levels):,} values is taken as a label. To use its words, name it in `text=`."
            )


def _unread(settings: Settings) -> Iterator[str]:
    read = set(itertools.chain(*settings.evidence.values()))
    named = {name: None for own in FIELDS.values() for name in settings.columns_of(own.role)}
    if read and (unread := [name for name in named if name not in read]):
        yield f"None of these methods reads {listed(unread)}. The method auto reads all evidence."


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
    return LabelledRows.of(encoder.encode(frame), label, weight, unit)


def require_training(settings: Settings, training: Training) -> None:
    """Refuse a fit that would have nothing to learn from."""
    if training.class_rows.any():
        return
    has_amounts = bool(training.margins.counts.any()) or training.margins.share is not None
    has_amounts |= bool(training.encoder.lexicons) and (
        training.examples is not None or training.links.targets.titles is not None
    )
    is_only_naive = [part.name for part in settings.components] == ["naive"]
    if any(part.needs for part in settings.components) or not (has_amounts or is_only_naive):
        raise InputError(
            f"No training row has a code in column {settings.target!r} that is a candidate, with "
            f"{settings.min_support} or more rows. Check the rows, `direction` and `min_support`; "
            "`counts` or a crosswalk's shares can stand in for training rows, and so can its "
            "titles or `examples` for `text`. methods=['naive'] gives equal shares without any."
        )


def _keep_text_only(training: Training, apply_to: Source | None) -> None:
    """With no labelled rows, no other evidence has a meaning."""
    every, training.encoder = training.encoder.columns, training.encoder.only(["text"])
    if unused := [name for name in every if name not in training.encoder.columns]:
        training.margins.note(f"With no labelled rows, the model cannot use {listed(unused)}.")
    if apply_to is not None:
        for name in training.encoder.columns:
            Text.kind_of(apply_to.schema, name)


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
        origin=settings.crosswalk.origin if settings.crosswalk else None,
        unlisted=settings.crosswalk.unlisted if settings.crosswalk else "unmatched",
        min_match=float(settings.min_match),
    )


def fit_sources(
    settings: Settings,
    train: Source,
    apply_to: Source | None,
    counts: Table | None = None,
    known_totals: Table | None = None,
    examples: Table | None = None,
) -> ModelState:
    """Fit on rows that may be in memory, in a stream or on a cluster."""
    if known_totals is not None and apply_to is None:
        raise InputError(
            "known_totals are those of the rows to be recoded. Pass them as `apply_to`."
        )
    parts = train.partition(training_columns(settings, train.schema))
    classes = count_classes(settings, parts, train.schema)
    # How the training rows write their own source codes says nothing of other rows.
    links, sources = classes.links.padded_for(sources=pl.Series(dtype=pl.String)), None
    if apply_to is not None and settings.source is not None:
        others = apply_to.partition(_counted_columns(settings, apply_to.schema))
        links, sources = count_sources(settings, links, others, apply_to.schema)
    training = prepare_training(
        settings, parts, train.schema, classes, sources, counts, examples=examples
    )
    require_training(settings, training)
    if not training.class_rows.any():
        _keep_text_only(training, apply_to)
    if apply_to is not None and sources is not None:
        sample = functools.partial(
            _sample_others, settings, links, training.encoder, apply_to, sources.scale.weight
        )
        training.others = functools.cache(sample)
    model = fit_methods(settings, training, settings.named_methods)
    model = replace(model, links=links, profile=profile_training(training))
    if apply_to is not None and known_totals is not None:
        model = _with_known_totals(
            model, list(settings.named_methods) or ["freq"], apply_to, known_totals
        )
    for note in model.notes:
        logger.info("%s", note)
    return model


def _sample_others(
    settings: Settings, links: Links, encoder: Encoder, rows: Source, unit: float, n_rows: int
) -> LabelledRows | None:
    """Sample the rows to be recoded. Evidence that they lack counts as missing."""
    source, seed = str(settings.source), settings.seed
    weight = settings.weight if settings.weight in rows.schema else None
    if not (present := encoder.accepted(rows.schema)):
        return None
    absent = [
        pl.lit(None).alias(name)
        for name in encoder.columns
        if name not in present and name != source
    ]

    def take(frame: pl.DataFrame) -> Sample:
        group = links.match_groups(frame, source)[0]
        weights = read_weights(frame, weight).to_numpy() / unit
        kept = np.flatnonzero(~links.is_dead_end.take(group) & (weights > 0))
        part = frame if len(kept) == frame.height else gather(frame, kept)
        own = _encode(encoder, None, (part.with_columns(absent), group[kept], weights[kept]))
        return Sample.of(own, seed, n_rows)

    read = [*_counted_columns(settings, rows.schema), *present]
    sample: Sample = rows.partition(read).reduce(take, operator.add)
    return sample.shuffled(seed)[0]


def _with_known_totals(
    model: ModelState, methods: list[str], rows: Source, totals: Table
) -> ModelState:
    model.require_columns(rows.schema, methods, ())
    parts = rows.partition(model.columns_for(methods, rows.schema) or [*rows.schema][:1])
    scorers = {name: meet_totals(model, name, parts, totals) for name in methods}
    note = f"With {listed(methods)}, the totals of the rows to be recoded meet the known totals."
    return replace(model, scorers=model.scorers | scorers, notes=(*model.notes, note))


def _counted_columns(settings: Settings, schema: Schema) -> list[str]:
    require_column(schema, str(settings.source), "`source`")
    if settings.weight is None or settings.weight not in schema:
        return [str(settings.source)]
    require_numeric(schema, settings.weight, "`weight`")
    return [str(settings.source), settings.weight]

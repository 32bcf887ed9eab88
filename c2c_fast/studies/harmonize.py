"""`harmonize`: all waves of a study in one encoding."""

import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any, overload

import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.estimate import as_levels
from c2c_fast.apply.request import RESULTS, Request
from c2c_fast.crosswalk import Crosswalk
from c2c_fast.encoding.codes import tally_codes
from c2c_fast.encoding.frames import (
    EagerTable,
    Table,
    as_frame,
    named,
    require_column,
    require_numeric,
)
from c2c_fast.encoding.text import is_text, require_scalar
from c2c_fast.errors import C2CError, InputError, require_choice, suggestion
from c2c_fast.io.paths import FileOptions
from c2c_fast.io.tables import read_whole
from c2c_fast.parallel.partitions import partition
from c2c_fast.parallel.streams import Frame, as_lazy, collect
from c2c_fast.recoder import Recoder
from c2c_fast.studies.periods import assign_schemes, pool_periods
from c2c_fast.studies.revisions import Revision, find_routes
from c2c_fast.studies.study import Study
from c2c_fast.studies.waves import (
    ROLES,
    CodeNames,
    are_waves,
    code_names,
    stack_waves,
    used_columns,
)

_RESULT_OPTIONS = {each.name for each in dataclasses.fields(Request)}
_FIT_OPTIONS = {each.name for each in dataclasses.fields(Recoder)}
_FIT_OPTIONS -= {"source", "target", "crosswalk", "direction"}


@overload
def harmonize(
    data: pl.LazyFrame,
    code: CodeNames = ...,
    time: str = ...,
    crosswalks: Mapping[Any, Crosswalk] | None = ...,
    direction: str = ...,
    *,
    how: str = ...,
    train: str = ...,
    panel: bool = ...,
    **options: Any,
) -> pl.LazyFrame: ...
@overload
def harmonize(
    data: EagerTable,
    code: CodeNames = ...,
    time: str = ...,
    crosswalks: Mapping[Any, Crosswalk] | None = ...,
    direction: str = ...,
    *,
    how: str = ...,
    train: str = ...,
    panel: bool = ...,
    **options: Any,
) -> pl.DataFrame: ...
def harmonize(
    data: Table,
    code: CodeNames = "code",
    time: str = "year",
    crosswalks: Mapping[Any, Crosswalk] | None = None,
    direction: str = "backward",
    *,
    how: str = "expand",
    train: str = "nearest",
    panel: bool = False,
    **options: Any,
) -> Frame:
    """Put all waves of a study in one encoding, as rows or as a series of figures.

    No row is lost, and a wave that is in the wanted scheme already keeps its codes. A LazyFrame
    gives a LazyFrame; the fit runs at the call.

    Parameters
    ----------
    data
        One long table of all waves, or a dict with a table or file for each period. Those may
        have different columns.
    code
        The column of codes. For a dict of waves, also a list of which each has one, or a dict by
        period; if the names differ, the result has all codes in ``code``.
    time
        The column of periods: numbers, dates, an Enum or text like 2010Q1.
    crosswalks
        The first period of each new scheme, and the crosswalk from the scheme before it.
    direction
        ``"backward"`` gives every row the newest codes, and ``"forward"`` the oldest.
    how
        The verb of `Model` whose result is wanted: ``"expand"``, ``"predict"``, ``"draw"``,
        ``"totals"`` or ``"estimate"``. The last two go by period. ``"estimate"`` adds its `by` and
        `values` to the features, and says how many revisions a period crossed in ``revisions_c2c``.
    train
        Learn each revision from the ``"nearest"`` wave of the scheme wanted, or from ``"all"``.
        Dates are pooled into waves of 20,000 rows, or of a year if that has fewer.
    panel
        Let a person (`id`) seen on both sides of a revision take their own code from the other
        side, when the crosswalk allows that link.
    **options
        Those of `Recoder`, such as ``methods``, ``features``, ``weight`` and ``id``; and those
        of the verb, such as ``prune``, ``imputations``, ``by``, ``values`` and ``cluster``.

    Returns
    -------
    DataFrame or LazyFrame
        The columns of the verb that `how` names, for all periods.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
    >>> waves = {"year": [1, 1, 1, 1, 2, 2, 2, 2], "code": list("AABBxyzz")}
    >>> series = c2c.harmonize(waves, crosswalks={2: crosswalk}, how="totals", methods="freq")
    >>> series.filter(g_new_c2c="x").rows()
    [(1, 'x', 1.0), (2, 'x', 1.0)]
    """
    if are_waves(data):
        frame, code = _stack(data, code, time, crosswalks, options)
    elif isinstance(code, str):
        frame = as_frame(data, "data")
    else:
        raise InputError("With one long table, `code` is the name of one column.")
    study = fit_study(
        frame, code, time, crosswalks, direction, train, panel, options | {"how": how}
    )
    if isinstance(frame, pl.LazyFrame):
        return as_lazy(lambda: study.results(frame, warns_early=True), study.schema())
    study.require_room()
    return pl.concat(study.results(frame), rechunk=False)


def _stack(
    data: Any,
    code: CodeNames,
    time: str,
    crosswalks: Mapping[Any, Crosswalk] | None,
    options: Mapping[str, Any],
) -> tuple[Frame, str]:
    waves = {
        period: _read_wave(own, code_names(code, period), used_columns(options, ROLES))
        if isinstance(own, str | os.PathLike)
        else as_frame(own, f"The wave of {period!r}")
        for period, own in data.items()
    }
    lazy = {period: own.lazy() for period, own in waves.items()}
    frame, name = stack_waves(lazy, code, time, _require_crosswalks(crosswalks), options)
    is_lazy = all(isinstance(own, pl.LazyFrame) for own in waves.values())
    return frame if is_lazy else collect(frame), name


def _read_wave(path: str | os.PathLike[str], codes: Sequence[str], used: list[str]) -> pl.DataFrame:
    return read_whole(path, FileOptions(), codes, [*used, *codes] if len(codes) > 1 else used)


def _require_crosswalks(crosswalks: Mapping[Any, Crosswalk] | None) -> Mapping[Any, Crosswalk]:
    given = crosswalks.values() if isinstance(crosswalks, Mapping) else ()
    if not crosswalks or not given or not all(isinstance(own, Crosswalk) for own in given):
        raise InputError(
            "Pass crosswalks={first period of the new scheme: Crosswalk}, one per revision."
        )
    return crosswalks


def fit_study(
    frame: Frame,
    code: str,
    time: str,
    crosswalks: Mapping[Any, Crosswalk] | None,
    direction: str,
    train: str,
    panel: bool,
    options: Mapping[str, Any],
) -> Study:
    """Check the arguments of `harmonize`, and fit a model for each revision that rows cross."""
    schema = frame.collect_schema()
    require_column(schema, code, "`code`")
    require_column(schema, time, "`time`")
    names.require_unrecoded(schema, [names.INDEX, names.CODE])
    require_choice("train", train, ("nearest", "all"))
    for name in options.keys() - (known := _FIT_OPTIONS | _RESULT_OPTIONS):
        raise InputError(f"harmonize has no option {name!r}.{suggestion(name, known)}")
    require_choice("how", options["how"], [how for how in RESULTS if how != "explain"])
    request = Request(**{name: options[name] for name in options.keys() & _RESULT_OPTIONS})
    fitting = {name: options[name] for name in options.keys() & _FIT_OPTIONS}
    crosswalks = _require_crosswalks(crosswalks)
    if panel and options.get("id") is None:
        raise InputError("panel=True needs `id`, the column that identifies a person.")
    evidence, added = _evidence_of(request, schema, (code, time), fitting)

    tally = tally_codes(partition(frame, [time, code]), {"period": time, "code": code}, None)
    keys, waves = assign_schemes(named(tally["period"], time), crosswalks)
    in_order = list(itertools.chain(*waves))
    if direction == "backward":  # Count from the wanted end.
        keys, waves = keys[::-1], [periods[::-1] for periods in waves[::-1]]
    # A revision beyond the last wave is not crossed, but one model is needed for the columns.
    n_crossed = max(1, *(scheme for scheme, periods in enumerate(waves) if periods))
    n_rows = dict(tally.group_by("period").agg(pl.col("rows").sum()).rows())
    needs_errors = request.how == "estimate" or bool(request.imputations)
    rows, revisions = frame.with_columns(added), list[Revision]()
    for scheme, key in enumerate(keys[:n_crossed]):
        recoder = Recoder(code, code, crosswalks[key], direction, **fitting)
        wanted, other = (
            pool_periods(own, n_rows) for own in (waves[scheme][::-1], waves[scheme + 1])
        )
        revision = Revision(
            recoder, rows, time, tally, wanted, other, train == "all", needs_errors, panel
        )
        revisions.append(revision := _with_evidence(revision, evidence))
        try:
            _ = revision.model, revision.panel
        except C2CError as error:
            raise type(error)(f"At the revision of {key!r}: {error}") from error
    routes = list(find_routes(revisions))
    return Study(schema, sum(n_rows.values()), time, in_order, routes, request, added, panel)


def _evidence_of(
    request: Request, schema: pl.Schema, own: tuple[str, str], fitting: Mapping[str, Any]
) -> tuple[list[str], list[pl.Expr]]:
    """Return the columns that estimates need as evidence, and how to make the missing ones."""
    if request.how != "estimate":
        return [], []
    used = {*own, *used_columns(fitting, ("features", "sector", "text"))}
    evidence, added = [name for name in request.columns("values") if name not in used], []
    for name in evidence:
        require_numeric(schema, name, "one of `values`")
    for name in (name for name in request.columns("by") if name not in used):
        require_scalar(name, dtype := require_column(schema, name, "`by`"))
        if is_text(dtype) or dtype == pl.Boolean:
            evidence.append(name)
        else:  # Numbers that name groups are not in any order.
            evidence.append(as_levels(name))
            added.append(pl.selectors.by_name(name).as_expr().cast(pl.String).alias(evidence[-1]))
    return evidence, added


def _with_evidence(revision: Revision, columns: list[str]) -> Revision:
    """Add those of some columns to the features that have values in the training wave."""
    if not columns:
        return revision
    values = pl.selectors.by_name(*columns)
    known = revision.train.lazy().select(values).fill_nan(None).count()
    features = [*revision.recoder.features, *itertools.compress(columns, collect(known).row(0))]
    return dataclasses.replace(
        revision, recoder=dataclasses.replace(revision.recoder, features=features)
    )

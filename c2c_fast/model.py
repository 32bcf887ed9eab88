"""The `Model` class: a fitted recoder and its verbs."""

import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, overload

import polars as pl

from c2c_fast.apply.request import Names, Request
from c2c_fast.apply.run import apply, check
from c2c_fast.encoding.frames import EagerTable, Table, as_eager, as_frame
from c2c_fast.errors import counted
from c2c_fast.evaluate.report import Report
from c2c_fast.evaluate.scoring import score_model
from c2c_fast.fit.relabel import keeping_rows
from c2c_fast.fit.state import ModelState
from c2c_fast.parallel.streams import Frame
from c2c_fast.persistence.archive import read_model_file, write_model_file


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelState):
    """A fitted `Recoder`. It is immutable, picklable and safe to call from many threads.

    Each verb takes a Polars, pandas, Arrow or DuckDB table and returns a Polars DataFrame; a
    LazyFrame gives a LazyFrame that streams. Rows keep their order and their columns, and none is
    ever dropped. ``method=None`` means the first method listed, or ``freq`` if there is none.

    Rows that differ grossly from those that the model was made for raise `AlarmError`: see `check`.
    With ``force=True`` that is a warning.

    Attributes
    ----------
    notes
        What the fit left out, and what ``auto`` chose.
    origin
        The schemes or the file of its crosswalk.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
    >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
    >>> model = recoder.fit({"code": list("xxxyz")})
    >>> model.methods
    ('naive', 'freq')
    """

    @classmethod
    def of(cls, state: ModelState) -> "Model":
        """Give a fitted state its verbs."""
        return cls(**{each.name: getattr(state, each.name) for each in fields(state)})

    @property
    def methods(self) -> tuple[str, ...]:
        """The names of the fitted methods, the baselines first."""
        return tuple(self.scorers)

    def __repr__(self) -> str:
        links = self.links
        sizes = f"{counted(len(links.sources), 'group')}, {counted(len(links.targets), 'code')}"
        origin = [f"Its crosswalk is from {self.origin}."] if self.origin else []
        head = f"<Model: {sizes}; methods {', '.join(self.methods)}>"
        return "\n".join([head, *origin, *self.notes])

    def _apply(
        self, rows: Table, how: str, method: str | None, force: bool, **options: Any
    ) -> Frame:
        request, frame = Request(how, method, **options), as_frame(rows, "rows")
        return apply(request.step(keeping_rows(self, frame)), frame, force)

    @overload
    def expand(
        self,
        rows: pl.LazyFrame,
        *,
        prune: str | None = ...,
        threshold: float = ...,
        method: str | None = ...,
        force: bool = ...,
    ) -> pl.LazyFrame: ...
    @overload
    def expand(
        self,
        rows: EagerTable,
        *,
        prune: str | None = ...,
        threshold: float = ...,
        method: str | None = ...,
        force: bool = ...,
    ) -> pl.DataFrame: ...
    def expand(
        self,
        rows: Table,
        *,
        prune: str | None = None,
        threshold: float = 0.5,
        method: str | None = None,
        force: bool = False,
    ) -> Frame:
        """Return a row per candidate, with a column of probabilities per method.

        Parameters
        ----------
        rows
            The rows to be recoded. A LazyFrame gives a LazyFrame.
        prune, threshold
            Drop candidates as `c2c.prune` would, without ever holding the dropped rows.
        method
            The method that pruning goes by; by default the first that is no baseline.
        force
            Recode the rows in spite of an alarm, with a warning.

        Returns
        -------
        DataFrame or LazyFrame
            The rows' own columns, ``index_c2c`` (the input position), ``g_new_c2c`` (the
            candidate), ``rep_c2c`` (the number of candidates), and ``wei_<method>_c2c``, which sums
            to 1 for each input row.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit({"code": list("xxxyz")})
        >>> model.expand({"code": ["A"]}).select("g_new_c2c", "wei_freq_c2c").rows()
        [('x', 0.75), ('y', 0.25)]
        """
        return self._apply(rows, "expand", method, force, prune=prune, threshold=threshold)

    @overload
    def predict(
        self, rows: pl.LazyFrame, method: str | None = ..., top: int = ..., *, force: bool = ...
    ) -> pl.LazyFrame: ...
    @overload
    def predict(
        self, rows: EagerTable, method: str | None = ..., top: int = ..., *, force: bool = ...
    ) -> pl.DataFrame: ...
    def predict(
        self, rows: Table, method: str | None = None, top: int = 1, *, force: bool = False
    ) -> Frame:
        """Return each row with its best code.

        Best codes make small categories vanish: for totals, use `totals` or `draw`.

        Parameters
        ----------
        rows
            The rows to be recoded. A LazyFrame gives a LazyFrame.
        method
            The name of a fitted method; by default the first that was listed.
        top
            If it is above 1, a row comes once for each of its best codes, with ``rank_c2c`` from 1.
        force
            Recode the rows in spite of an alarm, with a warning.

        Returns
        -------
        DataFrame or LazyFrame
            The rows' own columns, ``g_new_c2c``, its probability ``confidence_c2c``, and
            ``method_c2c``, which says who decided.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit({"code": list("xxxyz")})
        >>> model.predict({"code": ["A", "B"]}).rows()
        [('A', 'x', 0.75, 'freq'), ('B', 'z', 1.0, 'single_candidate')]
        """
        return self._apply(rows, "predict", method, force, top=top)

    @overload
    def draw(
        self,
        rows: pl.LazyFrame,
        method: str | None = ...,
        seed: int = ...,
        imputations: int | None = ...,
        *,
        force: bool = ...,
    ) -> pl.LazyFrame: ...
    @overload
    def draw(
        self,
        rows: EagerTable,
        method: str | None = ...,
        seed: int = ...,
        imputations: int | None = ...,
        *,
        force: bool = ...,
    ) -> pl.DataFrame: ...
    def draw(
        self,
        rows: Table,
        method: str | None = None,
        seed: int = 0,
        imputations: int | None = None,
        *,
        force: bool = False,
    ) -> Frame:
        """Return each row with one sampled code, in the columns of `predict`.

        Parameters
        ----------
        rows
            The rows to be recoded. A LazyFrame gives a LazyFrame.
        method
            The name of a fitted method; by default the first that was listed.
        seed
            A draw depends only on this and the row's `id`, or its position if it has none.
        imputations
            Give each row so many codes, each from its own draw of the model. Rubin's rules, as in
            `c2c.pool_draws`, then cover the model's error.
        force
            Recode the rows in spite of an alarm, with a warning.

        Returns
        -------
        DataFrame or LazyFrame
            The columns of `predict`. With `imputations`, also the input position ``index_c2c``, and
            ``imputation_c2c`` from 1.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit({"code": list("xxxyz")})
        >>> drawn = model.draw({"code": ["A"] * 10_000}, seed=1)
        >>> round((drawn["g_new_c2c"] == "x").mean(), 2)
        0.75
        """
        return self._apply(rows, "draw", method, force, seed=seed, imputations=imputations)

    @overload
    def totals(
        self,
        rows: pl.LazyFrame,
        by: str | Sequence[str] = ...,
        values: str | Sequence[str] = ...,
        method: str | None = ...,
        level: int | None = ...,
        *,
        force: bool = ...,
    ) -> pl.LazyFrame: ...
    @overload
    def totals(
        self,
        rows: EagerTable,
        by: str | Sequence[str] = ...,
        values: str | Sequence[str] = ...,
        method: str | None = ...,
        level: int | None = ...,
        *,
        force: bool = ...,
    ) -> pl.DataFrame: ...
    def totals(
        self,
        rows: Table,
        by: str | Sequence[str] = (),
        values: str | Sequence[str] = (),
        method: str | None = None,
        level: int | None = None,
        *,
        force: bool = False,
    ) -> Frame:
        """Return the weighted count ``n_c2c``, and the weighted sum of `values`, by `by` and code.

        For means and errors, use `estimate`.

        Parameters
        ----------
        rows
            The rows to be recoded. A LazyFrame gives a LazyFrame.
        by
            Columns to group by.
        values
            Numeric columns to sum. A missing value adds nothing, and a sum of only those is null.
        method
            The name of a fitted method; by default the first that was listed.
        level
            Cut the new codes to this many letters and digits.
        force
            Recode the rows in spite of an alarm, with a warning.

        Returns
        -------
        DataFrame or LazyFrame
            The `by` columns, ``g_new_c2c``, ``n_c2c`` and the `values`. Unmatched rows count under
            a null code.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit({"code": list("xxxyz")})
        >>> model.totals({"code": ["A", "B"], "pay": [100, 40]}, values="pay").rows()
        [('x', 0.75, 75.0), ('y', 0.25, 25.0), ('z', 1.0, 40.0)]
        """
        return self._apply(rows, "totals", method, force, by=by, values=values, level=level)

    @overload
    def estimate(
        self,
        rows: pl.LazyFrame,
        by: Names = ...,
        values: Names = ...,
        level: int | None = ...,
        census: bool = ...,
        replicates: Names = ...,
        replicate_scale: float | None = ...,
        strata: Names = ...,
        cluster: Names = ...,
        confidence: float = ...,
        method: str | None = ...,
        *,
        force: bool = ...,
    ) -> pl.LazyFrame: ...
    @overload
    def estimate(
        self,
        rows: EagerTable,
        by: Names = ...,
        values: Names = ...,
        level: int | None = ...,
        census: bool = ...,
        replicates: Names = ...,
        replicate_scale: float | None = ...,
        strata: Names = ...,
        cluster: Names = ...,
        confidence: float = ...,
        method: str | None = ...,
        *,
        force: bool = ...,
    ) -> pl.DataFrame: ...
    def estimate(
        self,
        rows: Table,
        by: Names = (),
        values: Names = (),
        level: int | None = None,
        census: bool = False,
        replicates: Names = None,
        replicate_scale: float | None = None,
        strata: Names = None,
        cluster: Names = None,
        confidence: float = 0.95,
        method: str | None = None,
        *,
        force: bool = False,
    ) -> Frame:
        """Return counts, shares, totals and means by `by` and code, with their errors.

        Parameters
        ----------
        rows
            The rows to be recoded. They are a sample, unless they are a table of sums.
        by
            Columns to group by. A share is a code's part of its `by` group.
        values
            Numeric columns to total and average, each over the rows that have it.
        level
            Cut the new codes to this many letters and digits.
        census
            Estimate the figures of these very rows, and not of a population behind them.
        replicates, replicate_scale
            Columns of replicate weights, or a pattern such as ``"repwt*"``, and the factor of
            their summed squares: 4/80 for the ACS.
        strata, cluster
            The columns of the design. By default the model's `id` is the cluster.
        confidence
            The intervals' level.
        method
            Only ``auto`` knows its error. With others, errors that depend on it are null.
        force
            Recode the rows in spite of an alarm, with a warning.

        Returns
        -------
        DataFrame or LazyFrame
            Each row has the `by` columns, a code, a ``statistic`` and its ``variable``, the
            ``estimate``, its standard error ``se``, the part ``se_recoding`` that recoding adds,
            and the interval from ``low`` to ``high``. ``in_model`` is false if a `by` or value
            column was no evidence for the model: it is then tied to the new code only through the
            old one, which no interval covers.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "B"], "new": ["x", "y"]})
        >>> model = c2c.Recoder(crosswalk=crosswalk).fit({"code": ["x", "y"]})
        >>> table = model.estimate({"code": ["A", "A", "A", "B"]})
        >>> table.select("g_new_c2c", "statistic", "estimate", "se").rows()[:2]
        [('x', 'count', 3.0, 1.0), ('x', 'share', 0.75, 0.25)]
        """
        return self._apply(
            rows, "estimate", method, force, by=by, values=values, level=level, census=census,
            replicates=replicates, replicate_scale=replicate_scale, strata=strata, cluster=cluster,
            confidence=confidence,
        )  # fmt: skip

    @overload
    def explain(
        self, rows: pl.LazyFrame, method: str | None = ..., *, force: bool = ...
    ) -> pl.LazyFrame: ...
    @overload
    def explain(
        self, rows: EagerTable, method: str | None = ..., *, force: bool = ...
    ) -> pl.DataFrame: ...
    def explain(self, rows: Table, method: str | None = None, *, force: bool = False) -> Frame:
        """Return each candidate's ``score``, ``probability`` and ``decision`` = ln(p / (1 − p)).

        Parameters
        ----------
        rows
            The rows to be recoded. A LazyFrame gives a LazyFrame.
        method
            The name of a fitted method; by default the first that was listed.
        force
            Recode the rows in spite of an alarm, with a warning.

        Returns
        -------
        DataFrame or LazyFrame
            A row per candidate, which joins back to the input on ``index_c2c``. Where the score is
            a sum, each term has a column too. Otherwise it is ln p. With `text`, ``auto`` adds
            ``words``: up to three that speak most for the candidate.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit({"code": list("xxxyz")})
        >>> model.explain({"code": ["A"]})["decision"].round(2).to_list()
        [1.1, -1.1]
        """
        return self._apply(rows, "explain", method, force)

    def check(self, rows: Table, method: str | None = None) -> pl.DataFrame:
        """Compare rows with those that the model was made for. It shows alarms, and raises none.

        Parameters
        ----------
        rows
            Any table. A lazy one is streamed at the call.
        method
            The method whose evidence and confidence are checked.

        Returns
        -------
        DataFrame
            A row for each ``check`` and ``column``, with the ``expected`` and ``found`` figure,
            whether it is an ``alarm``, and then its ``cause``. The checks are the shares
            ``matched``, ``missing``, ``unseen`` and ``fallen_back``, a number's ``shift`` in
            standard deviations, and the mean ``confidence``.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit({"code": list("xxxyz")})
        >>> model.check({"code": ["A"] * 30 + ["Q"] * 70}).select("check", "found", "alarm").row(0)
        ('matched', 0.3, True)
        """
        frame = as_frame(rows, "rows")
        return check(keeping_rows(self, frame), self.method(method), frame)

    def score(self, rows: Table, truth: str | None = None, level: int | None = None) -> Report:
        """Judge every method against known codes.

        Parameters
        ----------
        rows
            Rows whose true codes are known.
        truth
            The column of those codes; by default the target.
        level
            Only so many letters and digits of a code need to be right.

        Returns
        -------
        Report
            The figures of each method, over all the rows.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit({"code": list("xxxyz")})
        >>> report = model.score({"code": list("AAAA"), "known": list("xxxy")}, truth="known")
        >>> report.overall.select("method", "accuracy").rows()
        [('naive', 0.5), ('freq', 0.75)]
        """
        return score_model(self, as_eager(rows, "rows"), truth or self.target, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, with no pickle. `c2c.load` reads it.

        Parameters
        ----------
        path
            The file to write. A failure leaves any old file whole.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit({"code": list("xxxyz")})
        >>> model.save("model.c2c")
        >>> c2c.load("model.c2c").methods
        ('naive', 'freq')
        """
        write_model_file(self, path)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path
        The model's file.

    Returns
    -------
    Model
        It gives the same results as the one that was saved.

    Raises
    ------
    ModelFileError
        If the file is truncated or altered, or of a newer format.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
    >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
    >>> model = recoder.fit({"code": list("xxxyz")})
    >>> model.save("model.c2c")
    >>> c2c.load("model.c2c").methods
    ('naive', 'freq')
    """
    return Model.of(read_model_file(path))


# The table that each model was fitted on. Held weakly, and outside the models, which stay small.
training_tables: weakref.WeakKeyDictionary[Model, weakref.ref[Table]] = weakref.WeakKeyDictionary()

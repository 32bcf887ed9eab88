"""The `Model` class: a fitted recoder and its verbs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from c2c_fast.engine import scoring, storage
from c2c_fast.engine.fitted import Fitted
from c2c_fast.engine.pruning import Pruning
from c2c_fast.engine.run import apply
from c2c_fast.engine.steps import Draw, Expand, Explain, Predict, Step
from c2c_fast.engine.totals import Totals
from c2c_fast.errors import counted, require_choice, require_integer
from c2c_fast.report.report import Report
from c2c_fast.tables.frames import Table, as_eager, as_frame, as_names

RESULTS = ("expand", "predict", "draw", "totals", "explain")


def make_step(
    fitted: Fitted,
    how: str,
    method: str | None = None,
    *,
    seed: int = 0,
    by: str | Sequence[str] = (),
    values: str | Sequence[str] = (),
    prune: str | None = None,
    threshold: float = 0.5,
) -> Step:
    """Return the step for one of the `RESULTS`."""
    require_choice("how", how, RESULTS)
    name = fitted.method(method)
    if how == "expand":
        return Expand(fitted, name, None if prune is None else Pruning(prune, threshold))
    if how == "draw":
        require_integer("seed", seed, 0)
        return Draw(fitted, name, seed)
    if how == "totals":
        return Totals(fitted, name, as_names(by, "by"), as_names(values, "values"))
    return Predict(fitted, name) if how == "predict" else Explain(fitted, name)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted `Recoder`. It is immutable, picklable and safe to call from many threads.

    Each verb takes a Polars, pandas, Arrow or DuckDB table and returns a Polars DataFrame; a
    LazyFrame gives a LazyFrame that streams. Rows keep their order and their columns, and none is
    ever dropped. ``method=None`` means the first method listed, or ``freq`` if there is none.
    """

    _fitted: Fitted

    @property
    def methods(self) -> tuple[str, ...]:
        """The names of the fitted methods, the baselines first."""
        return tuple(self._fitted.scorers)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the fit has to say: the rows that it left out, and what `auto` chose."""
        return self._fitted.notes

    def __repr__(self) -> str:
        links = self._fitted.links
        sizes = f"{counted(len(links.sources), 'group')}, {counted(len(links.targets), 'code')}"
        return "\n".join([f"<Model: {sizes}; methods {', '.join(self.methods)}>", *self.notes])

    def _apply(self, rows: Table, how: str, method: str | None, **options: Any) -> Any:
        return apply(make_step(self._fitted, how, method, **options), as_frame(rows, "rows"))

    def expand(
        self,
        rows: Table,
        *,
        prune: str | None = None,
        threshold: float = 0.5,
        method: str | None = None,
    ) -> Any:
        """Return a row per candidate, with a column of probabilities per method.

        Adds ``index_c2c`` (the input position), ``g_new_c2c`` (the candidate), ``rep_c2c`` (the
        number of candidates) and ``wei_<method>_c2c``, which sums to 1 for each input row.

        `prune` and `threshold` drop candidates as `c2c.prune` would on `method`'s column, without
        ever holding the dropped rows.
        """
        return self._apply(rows, "expand", method, prune=prune, threshold=threshold)

    def predict(self, rows: Table, method: str | None = None) -> Any:
        """Return each row with its best code.

        Adds ``g_new_c2c``, its probability ``confidence_c2c``, and ``method_c2c``, which says who
        decided. Best codes make small categories vanish: for totals, use `totals` or `draw`.
        """
        return self._apply(rows, "predict", method)

    def draw(self, rows: Table, method: str | None = None, seed: int = 0) -> Any:
        """Return each row with one sampled code, in the columns of `predict`.

        A draw depends only on the seed and the row's `id`, or its position if it has none.
        """
        return self._apply(rows, "draw", method, seed=seed)

    def totals(
        self,
        rows: Table,
        by: str | Sequence[str] = (),
        values: str | Sequence[str] = (),
        method: str | None = None,
    ) -> Any:
        """Return the weighted count ``n_c2c``, and the weighted sum of `values`, by `by` and code.

        Unmatched rows count under a null code, and a missing value adds nothing.
        """
        return self._apply(rows, "totals", method, by=by, values=values)

    def explain(self, rows: Table, method: str | None = None) -> Any:
        """Return each candidate's ``score``, ``probability`` and ``decision`` = ln(p / (1 − p)).

        Where the score is a sum, each term has a column too. Otherwise it is ln p.
        """
        return self._apply(rows, "explain", method)

    def score(self, rows: Table, truth: str | None = None) -> Report:
        """Judge every method against the known codes in column `truth`, by default the target."""
        return scoring.score(self._fitted, as_eager(rows, "rows"), truth or self._fitted.target)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, with no pickle. `c2c.load` reads it."""
        storage.save(self._fitted, path)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is run as code.

    Raises
    ------
    ModelFileError
        If the file is truncated or altered, or of a newer format.
    """
    return Model(storage.load(path))

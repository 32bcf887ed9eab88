"""The `Recoder` class: what to fit, and the verbs that fit it."""

import weakref
from dataclasses import dataclass

import polars as pl

from c2c_fast.apply.expectations import with_expectations
from c2c_fast.encoding.frames import Table, as_frame
from c2c_fast.evaluate.cross_validation import Splitting, cross_validate
from c2c_fast.evaluate.report import Report
from c2c_fast.fit.plan import fit_sources
from c2c_fast.fit.settings import Settings
from c2c_fast.model import Model, training_tables
from c2c_fast.parallel.partitions import as_source


@dataclass(frozen=True, eq=False)
class Recoder(Settings):
    """Says how rows get new codes. `fit` gives a `Model`, and `evaluate` a `Report`.

    Parameters
    ----------
    source
        The column with the code that a row has. None puts all rows in one group.
    target
        The column of the training rows with the code that is wanted.
    crosswalk
        Sets each code's candidates. Without one, they are the pairs in dual-coded training rows.
    direction
        ``"backward"``: old rows get new codes. ``"forward"``: new rows get old codes.
    methods
        Names, method objects and scikit-learn classifiers, or a dict of them by name. None means
        ``["auto"]``, and ``[]`` the baselines ``naive`` and ``freq``, which are always there.
    features, skills, sector
        The columns of evidence: numbers, text or Booleans; a list of skills; a sector.
    text
        One or several columns of free text, such as a job title, in any language.
    weight
        The column of survey weights, which count in every sum.
    id
        The person or unit. It stays on one side of any split, and seeds ties and draws.
    missing_codes
        Codes that mean no code.
    min_support
        The fewest training rows with which a candidate is learnt.
    min_match
        Fitting fails if a smaller share of rows matches the crosswalk, or if the other direction
        fits clearly better; and so does applying the model to 100 rows or more. 0 turns that off.
    unmatched
        ``"keep"`` keeps a row that has no candidate, with a null code; ``"error"`` raises.
    on_fail, fail_warn
        What replaces probabilities that a method could not give (``"freq"``, ``"naive"``, ``"na"``
        or ``"error"``), and whether to warn of it.
    seed
        Seeds splits, forests, ties and users' estimators.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
    >>> model = c2c.Recoder(crosswalk=crosswalk, methods=[]).fit({"code": list("xxxy")})
    >>> model.expand({"code": ["A"]}).select("g_new_c2c", "wei_freq_c2c").rows()
    [('x', 0.75), ('y', 0.25)]
    """

    def fit(
        self,
        train: Table | None = None,
        apply_to: Table | None = None,
        counts: Table | None = None,
        known_totals: Table | None = None,
        examples: Table | None = None,
    ) -> Model:
        """Fit the methods. A LazyFrame is streamed, unless a method needs the rows themselves.

        Parameters
        ----------
        train
            Rows with the wanted codes. Priors can do without, given `counts` or published shares.
        apply_to
            The rows to be recoded. Their counts let `auto` and `balanced` fit the totals of both
            waves, their evidence shows `auto` what carries over, and they are checked against the
            crosswalk.
        counts
            A table or dict of codes and counts, in place of those of the training rows.
        known_totals
            Published totals of `apply_to` by wanted code, given as `counts` is. The listed methods
            then meet them, to 0.1%. A code that is not listed is free.
        examples
            A coding index: texts and their codes, in the `text` and `target` columns. Rows are
            matched to them and to the crosswalk's titles, but they do not count as frequencies.

        Returns
        -------
        Model
            The fitted methods, with ``notes`` on what the fit did.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
        >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
        >>> model = recoder.fit(counts={"x": 1, "y": 3})
        >>> model.predict({"code": ["A"]}).row(0)
        ('A', 'y', 0.75, 'freq')
        """
        rows = as_source(as_frame(self._no_rows() if train is None else train, "train"))
        others = None if apply_to is None else as_source(as_frame(apply_to, "apply_to"))
        state = fit_sources(self, rows, others, counts, known_totals, examples)
        model = Model.of(with_expectations(state, rows, others))
        if train is not None and type(train).__weakrefoffset__:
            training_tables[model] = weakref.ref(train)
        return model

    def evaluate(
        self,
        train: Table,
        test_prop: float = 0.2,
        folds: int | None = None,
        repeats: int = 1,
        split: str | None = None,
    ) -> Report:
        """Cross-validate the methods. All see the same split, and learn nothing from test rows.

        Parameters
        ----------
        train
            Rows with the wanted codes.
        test_prop
            The chance that a row, or an `id`, is held out.
        folds
            Hold out each of this many parts in turn, in place of `test_prop`.
        repeats
            Do it this many times, on other splits, and pool the results.
        split
            A Boolean column that is true for the test rows, in place of all the above.

        Returns
        -------
        Report
            The figures of each method, and which one to use.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> recoder = c2c.Recoder("group", skills="skills")
        >>> report = recoder.evaluate(c2c.datasets.postings(2000), folds=3)
        >>> report.recommended
        'auto'
        """
        splitting = Splitting(test_prop, folds, repeats, split)
        return cross_validate(self, as_frame(train, "train"), splitting)

    def _no_rows(self) -> pl.DataFrame:
        named = (self.target, self.weight, self.id, self.skills, self.sector, *self.features)
        named += self.columns_of("text")
        return pl.DataFrame(schema={name: pl.Null for name in named if name is not None})

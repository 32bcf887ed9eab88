"""The `Report` class."""

import html
import os
from dataclasses import dataclass
from importlib.util import find_spec

from c2c_fast.evaluate import text
from c2c_fast.evaluate.page import render
from c2c_fast.evaluate.tables import Tables
from c2c_fast.io.write import replacing


@dataclass(frozen=True, eq=False, repr=False)
class Report(Tables):
    """How well each method did on rows that it was not fitted on. Print it for a summary.

    Attributes
    ----------
    groups
        A row per ``group`` and ``method``: ``k``, ``n_train``, ``n_test``, the metrics, and a
        ``status`` that is ``ok`` or the reason for a skip.
    summary
        A row per method: plain means over groups, and the shares of groups ``beats_naive``,
        ``beats_freq`` and ``skipped``.
    overall
        A row per method: the metrics over all scored rows, ``totals_error``, mean ``confidence``,
        and differences from ``freq`` (``*_diff``) with their standard errors (``*_se``).
    calibration
        Per method and level of ``confidence``: the ``accuracy``, and the ``share`` of rows.
    weights
        Per method: the ``share`` of all probabilities that are from ``low`` to ``high``.
    review
        Per method and ``threshold`` of confidence: the share of rows that are ``coded`` at or above
        it, and their ``accuracy``. The other rows would go to manual review.
    best, recommended
        The method with the least log loss, and the simplest one within two standard errors of it.
        None if no group could be scored.
    design, notes
        How rows were held out, and what else a reader should know.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> recoder = c2c.Recoder("group", skills="skills")
    >>> report = recoder.evaluate(c2c.datasets.postings(2000), folds=3)
    >>> report.overall["method"].to_list()
    ['naive', 'freq', 'auto']
    """

    @property
    def recommendation(self) -> str:
        """Which method to use and why, in plain words, with any warning."""
        return text.recommend(self.overall, self.best, self.recommended)

    def __repr__(self) -> str:
        return text.describe(self, [self.recommendation, *self.notes])

    def to_html(self) -> str:
        """Return the report as one page that needs no network and runs no script.

        Returns
        -------
        str
            The whole page. Drawing it needs the extra ``report``.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> recoder = c2c.Recoder("group", skills="skills")
        >>> report = recoder.evaluate(c2c.datasets.postings(2000), folds=3)
        >>> "Which method to trust" in report.to_html()
        True
        """
        return render(self)

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file.

        Parameters
        ----------
        path
            The file to write. A failure leaves any old file whole.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> recoder = c2c.Recoder("group", skills="skills")
        >>> report = recoder.evaluate(c2c.datasets.postings(2000), folds=3)
        >>> report.write_html("report.html")
        """
        page = self.to_html()
        with replacing(path) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def _repr_html_(self) -> str | None:
        if not all(map(find_spec, ("altair", "jinja2", "vl_convert"))):
            return None
        page = html.escape(self.to_html())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:900px;border:0"></iframe>'

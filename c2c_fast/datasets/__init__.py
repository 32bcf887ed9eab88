"""Sample data. The survey, panel and sales are simulated; `data/README.md` gives their credit."""

import polars as pl

from c2c_fast.datasets.simulated import postings, soc_waves
from c2c_fast.errors import InputError
from c2c_fast.io.paths import data_folder

__all__ = ["occup", "occup_panel", "postings", "soc_waves", "trans", "verticals"]

_YEARS = (2006, 2008, 2010, 2012)


def _read(name: str) -> pl.DataFrame:
    return pl.read_parquet(data_folder() / f"{name}.parquet", glob=False)


def occup(year: int | None = None) -> pl.DataFrame:
    """Return the simulated workers of one `year`, or all 69,126 of the four waves.

    The waves of 2006 and 2008 have the old occupation codes, and 2010 and 2012 the new.
    ``multiplier`` is the survey weight.

    Parameters
    ----------
    year
        2006, 2008, 2010 or 2012; by default all four.

    Returns
    -------
    DataFrame
        A row per worker, with the occupation in ``code``.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.datasets.occup(2008).height
    17223
    """
    if year is not None and year not in _YEARS:
        raise InputError(f"year must be one of {_YEARS}, not {year!r}.")
    return pl.concat(_read(f"occup_{each}") for each in _YEARS if year in (None, each))


def occup_panel() -> pl.DataFrame:
    """Return a simulated quarterly panel of workers (``panel_id``), with new codes from 2010Q1.

    Returns
    -------
    DataFrame
        A row per worker and quarter.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.datasets.occup_panel().height
    3900
    """
    return _read("occup_panel")


def trans() -> pl.DataFrame:
    """Return the Polish crosswalk from the ``old`` occupation codes to the ``new`` ones of 2010.

    Returns
    -------
    DataFrame
        A row per link.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.datasets.trans().columns
    ['old', 'new']
    """
    return _read("trans")


def verticals() -> pl.DataFrame:
    """Return simulated sales of products in two months, between which the categories changed.

    Returns
    -------
    DataFrame
        A row per product and month.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.datasets.verticals().height
    200
    """
    return _read("verticals")

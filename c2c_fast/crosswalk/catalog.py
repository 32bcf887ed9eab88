"""The official crosswalks that ship in `data/catalog`, and the chains between their schemes."""

import functools
import re
import tomllib
from collections import deque
from typing import Any

import polars as pl

from c2c_fast.encoding.codes import CodeList, as_codes
from c2c_fast.errors import InputError, listed, suggestion
from c2c_fast.io.paths import data_folder

# The tables that may not be passed on, by what their schemes' names start with.
_ELSEWHERE = {
    "isco88": "Get corrtab88-08.xls from the ILO, and read it with Crosswalk.read(path, "
    "old='ISCO-88 code', new='ISCO 08 Code').",
    "isic": "Get ISIC4_ISIC31.txt from the UN Statistics Division, and read it with "
    "Crosswalk.read(path, old='ISIC31code', new='ISIC4code').",
    "hs": "Get the workbook of HS 2022 to HS 2017 from the UN Statistics Division, and read it "
    "with Crosswalk.read(path, old='HS2017', new='HS2022').",
}
# Missed codes show a scheme if it has this share of their rows, and they are so many or so long.
_LEAST_FIT, _LEAST_CODES, _TELLING_LENGTH = 0.9, 3, 6


@functools.cache
def _entries() -> dict[tuple[str, ...], dict[str, Any]]:
    listing = tomllib.loads((data_folder() / "catalog/tables.toml").read_text(encoding="utf-8"))
    return {tuple(name.split("-")): entry for name, entry in listing.items()}


@functools.cache
def _read(old: str, new: str) -> pl.DataFrame:
    path = data_folder() / f"catalog/{old}-{new}.csv"
    table = pl.read_csv(path.read_bytes(), infer_schema=False)
    return table.cast({"share": pl.Float64}) if "share" in table else table


def schemes() -> dict[str, str]:
    """Return the names that `Crosswalk.official` takes, each with its scheme's full title.

    Returns
    -------
    dict
        The titles by name.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.schemes()["nace21"]
    'NACE Rev. 2.1'
    """
    return {
        name: title
        for names, entry in _entries().items()
        for name, title in zip(names, entry["schemes"], strict=True)
    }


def _chains_from(start: str) -> dict[str, list[str]]:
    """Return the shortest chain to each scheme that tables connect, in either direction."""
    chains, waiting = {start: [start]}, deque([start])
    while waiting:
        here = waiting.popleft()
        for there in (name for ends in _entries() if here in ends for name in ends):
            if there not in chains:
                chains[there] = [*chains[here], there]
                waiting.append(there)
    return chains


def find_chain(old: str, new: str) -> list[str]:
    """Return the schemes on the way from one to another, or say why there is no way."""
    unknown = [name for name in (old, new) if not isinstance(name, str) or name not in schemes()]
    for name in unknown:
        bare = re.sub(r"[^a-z0-9]", "", str(name).lower()).replace("isco1988", "isco88")
        for start, remedy in _ELSEWHERE.items():
            if bare.startswith(start):
                raise InputError(f"The tables of {name!r} may not be shipped. {remedy}")
    if unknown:
        raise InputError(
            f"There is no scheme {unknown[0]!r}.{suggestion(unknown[0], schemes())} The schemes "
            f"are {listed(schemes(), 100)}. For any other, use Crosswalk.read."
        )
    chains = _chains_from(old)
    if new == old or new not in chains:
        raise InputError(
            f"No official table leads from {old!r} to {new!r}. It is linked to "
            f"{listed(list(chains)[1:], 20)}."
        )
    return chains[new]


def read_step(old: str, new: str) -> pl.DataFrame:
    """Return the links of two neighbouring schemes, with the old codes' rates if they are known."""
    if (old, new) in _entries():
        table = _read(old, new)
    else:
        swapped = {"old": "new", "new": "old", "old_title": "new_title", "new_title": "old_title"}
        table = _read(new, old).drop("share", strict=False).rename(swapped, strict=False)
    if "share" not in table and table["old"].drop_nulls().is_unique().all():
        return table.with_columns(share=pl.when(pl.col("old").is_not_null()).then(1.0))
    return table


@functools.cache
def _codes() -> dict[str, CodeList]:
    return {
        name: CodeList.of(_read(*ends)[side])
        for ends in _entries()
        for name, side in zip(ends, ("old", "new"), strict=True)
    }


def suggest_schemes(missed: pl.Series, rows: pl.Series, known: CodeList | None = None) -> str:
    """Return a line that names the schemes which some missed codes fit, or nothing."""
    is_stray = as_codes(missed, known.missing_codes if known else ()).is_not_null()
    is_stray &= ~known.contains(missed) if known else True
    missed, rows = missed.filter(is_stray), rows.filter(is_stray)
    # One or two short codes fit some scheme by chance.
    sizes = as_codes(missed).unique().str.len_chars()
    if len(sizes) < _LEAST_CODES and not (sizes >= _TELLING_LENGTH).any():
        return ""
    fits = {name: int(rows.filter(own.contains(missed)).sum()) for name, own in _codes().items()}
    best = max(fits.values())
    if best < _LEAST_FIT * int(rows.sum()):
        return ""
    names = " or ".join(repr(name) for name, n_rows in fits.items() if n_rows == best)
    return f"\nThe missed codes fit the scheme {names}, which Crosswalk.official can link."

"""A publisher's coding index: texts that each belong to a code."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import Encoder, Text
from c2c_fast.encoding.frames import Table, as_eager, column_of, require_column
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.encoding.text import is_text
from c2c_fast.errors import InputError, counted, listed
from c2c_fast.fit.settings import Settings
from c2c_fast.kernels import Array


@dataclass(frozen=True, eq=False)
class Examples:
    """The texts of all its columns, each with its code. They serve every column of the rows."""

    texts: pl.Series
    code: Array
    notes: list[str]

    def encoded(self, encoder: Encoder) -> LabelledRows:
        """Return them as rows that have only text."""
        own = encoder.only(["text"])
        rows = own.encode(pl.DataFrame(dict.fromkeys(own.columns, self.texts)))
        return LabelledRows.of(rows, self.code, np.ones(len(rows)), np.zeros(len(rows), np.uint64))


def read_examples(examples: Table, settings: Settings, links: Links) -> Examples:
    """Check a user's examples, and keep those whose code is a candidate."""
    table, names = as_eager(examples, "examples"), settings.evidence.get("text")
    if not names or not any(own.name == "auto" for own in settings.components):
        raise InputError("`examples` are texts for the method auto to match rows to. Name `text`.")
    require_column(table.schema, settings.target, "`target`, for the examples")
    names = tuple(name for name in names if name in table) or names
    for name in names:
        Text.kind_of(table.schema, name)
    values = column_of(table, settings.target)
    code = links.targets.padded_for(values).find(values)
    is_stray = code == len(links.targets)
    strays = listed(values.filter(is_stray).unique(maintain_order=True))
    if is_stray.all():
        raise InputError(
            f"No example has a code that is a candidate: they have {strays}. They must be the "
            "codes that rows get: check `direction`."
        )
    texts = pl.concat([column_of(table, name).cast(pl.String).filter(~is_stray) for name in names])
    if not texts.str.contains(r"\w").any():
        raise InputError(f"No example has any text in {listed(names)}. Check those columns.")
    extent = f"{is_stray.sum():,} of {counted(len(code), 'example')}"
    note = f"{extent} have a code that is no candidate: {strays}."
    notes = [note] if is_stray.any() else []
    others = (name for name, dtype in table.schema.items() if is_text(dtype))
    if unread := [name for name in others if name not in (*names, settings.target)]:
        notes.append(f"The examples' {listed(unread)} is not named in `text`, and was not read.")
    return Examples(texts, np.tile(code[~is_stray], len(names)), notes)

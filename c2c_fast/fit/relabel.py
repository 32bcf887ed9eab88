"""A fitted model with other codes: cut to a level, or extended by codes that stay as they are."""

from dataclasses import replace

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.levels import cut_codes
from c2c_fast.crosswalk.titles import titled, titles_of
from c2c_fast.crosswalk.unlisted import find_unlisted
from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.frames import column_of, require_column
from c2c_fast.errors import require_integer
from c2c_fast.fit.chain import chain
from c2c_fast.fit.state import ModelState
from c2c_fast.methods.scorer import Scorer
from c2c_fast.parallel.streams import Frame, collect
from c2c_fast.priors.margins import Prior


def renaming(model: ModelState, old: pl.Series, new: pl.Series) -> ModelState:
    """Return a model like another, in which every method gives each `old` code its `new` one."""
    links = Links.of(old, new, model.links.targets.missing_codes, dual_coded=False)
    links = replace(links, targets=titled(links.targets, titles_of(model.links.targets)))
    scorers = dict.fromkeys(model.scorers, Scorer(Prior(np.ones(len(links)))))
    return replace(model, links=links, encoder=Encoder.of({}), scorers=scorers)


def at_level(model: ModelState, level: int | None) -> ModelState:
    """Return the model that gives only the first letters and digits of its codes."""
    if level is None:
        return model
    require_integer("level", level, 1)
    codes = model.links.targets.codes
    return chain(model, renaming(model, codes, cut_codes(codes, level)))


def keeping(model: ModelState, codes: pl.Series) -> ModelState:
    """If its crosswalk lists only changes, let a model keep the unlisted ones of some codes."""
    if model.unlisted != "keep" or not len(kept := find_unlisted(codes, model.links.sources)):
        return model
    every = pl.concat([model.links.sources.codes, kept])
    # The new groups pass through the model's group for unknown codes, and then get their own back.
    wider = chain(renaming(model, every, every), model)
    source = wider.links.sources.with_null.gather(wider.links.group)
    code = source.zip_with(source.is_in(kept.implode()).fill_null(False), wider.links.code_text)
    old = model.links
    targets = replace(CodeList.of(code), missing_codes=old.targets.missing_codes)
    table = wider.links.table.with_columns(code=targets.find(code))
    sources = titled(replace(wider.links.sources, width=old.sources.width), titles_of(old.sources))
    links = Links(sources, titled(targets, titles_of(old.targets)), table, dual_coded=False)
    return replace(wider, links=links)


def keeping_rows(model: ModelState, rows: Frame) -> ModelState:
    """Do as `keeping` does, for the codes of some rows. That reads one column of lazy rows."""
    if model.unlisted != "keep":
        return model
    require_column(rows.collect_schema(), source := str(model.source), "`source`")
    distinct = collect(rows.lazy().select(pl.selectors.by_name(source)).unique())
    return keeping(model, column_of(distinct, source))

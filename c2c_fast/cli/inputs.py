"""Open the files of rows, with the columns that a job uses in the types that it needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import polars as pl

from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.skills import with_skills
from c2c_fast.encoding.text import is_text
from c2c_fast.engine.fitted import Fitted
from c2c_fast.engine.recoder import Recoder
from c2c_fast.files.read import FileOptions, find_files, reading, scan_table
from c2c_fast.tables.frames import Frame

# Below this size, reading a file once beats streaming it several times.
_SMALL_BYTES = 1 << 27
_SKILLS_TEXT = "skills_text_c2c"

# What to read each column as; None means as it looks. A column that is not named is None.
Kinds = dict[str | None, str | None]


@dataclass(frozen=True)
class Rows:
    """Rows from files. A column of skills that had to be built is taken out of results again."""

    paths: list[Path]
    frame: pl.LazyFrame
    built_skills: str | None = None

    def for_fitting(self, columns: Iterable[str | None]) -> Frame:
        """Return some columns, in memory if the files are small."""
        present = [
            name for name in dict.fromkeys(columns) if name and name in self.frame.collect_schema()
        ]
        chosen = self.frame.select(pl.selectors.by_name(*present))
        if sum(path.stat().st_size for path in self.paths) > _SMALL_BYTES:
            return chosen
        with reading(self.paths[0]):
            return chosen.collect()

    def restore(self, result: pl.DataFrame) -> pl.DataFrame:
        """Give a result the input's own column of skills, or none."""
        if self.built_skills is None or self.built_skills not in result:
            return result
        if _SKILLS_TEXT not in result:
            return result.drop(self.built_skills)
        return result.with_columns(result[_SKILLS_TEXT].rename(self.built_skills)).drop(
            _SKILLS_TEXT
        )


def file_options(given: SimpleNamespace) -> FileOptions:
    """Return what the options say of the rows' files."""
    return FileOptions(given.encoding, given.separator, given.decimal, given.rows_sheet)


def open_rows(
    paths: list[Path],
    given: SimpleNamespace,
    kinds: Kinds,
    skills: str | None = None,
    optional: Sequence[str | None] = (),
) -> Rows:
    """Scan files that have the columns in `kinds`, and `skills` as a column or from a table."""
    categorical = [name for name in getattr(given, "categorical", None) or () if name in kinds]
    columns = {
        name: "text" if name in categorical else kind for name, kind in kinds.items() if name
    }
    if skills:
        columns.setdefault(given.skills_id if given.skills_table else skills, "text")
    frame = scan_table(paths, columns, file_options(given), [name for name in optional if name])
    schema = frame.collect_schema()
    numeric = [name for name in categorical if schema[name].is_numeric()]
    frame = frame.with_columns(
        pl.selectors.by_name(*numeric).cast(pl.String).str.strip_suffix(".0")
    )
    if skills and given.skills_table:
        files = [path for pattern in given.skills_table for path in find_files(pattern)]
        long = scan_table(
            files,
            dict.fromkeys((given.skills_id, given.skills_column), "text"),
            file_options(given),
        )
        with reading(files[0]):
            listed = with_skills(frame, long, given.skills_id, given.skills_column)
        return Rows(paths, listed.lazy().rename({"skills": skills}), skills)
    if skills and is_text(schema[skills]):
        text = pl.selectors.by_name(skills).as_expr()
        split = text.cast(pl.String).str.split(given.skills_separator)
        return Rows(paths, frame.with_columns(text.alias(_SKILLS_TEXT), split), skills)
    return Rows(paths, frame)


def fitting_kinds(given: SimpleNamespace) -> Kinds:
    """Return the kinds of the evidence, the weight and the id, before any model knows them."""
    features: Kinds = dict.fromkeys(given.features or ())
    return {given.sector: "text", given.id: "text"} | features | {given.weight: "number"}


def applying_kinds(fitted: Fitted, encoder: Encoder, given: SimpleNamespace) -> Kinds:
    """Return the kinds of the columns that a model and a result read."""
    kinds: Kinds = dict.fromkeys((fitted.id, encoder.sector, *(given.by or ())), "text")
    kinds |= {feature.name: feature.kind for feature in encoder.features}
    kinds |= dict.fromkeys((fitted.weight, *(given.values or ())), "number")
    return kinds | {fitted.source: "text"}


def open_training(given: SimpleNamespace, recoder: Recoder, split: str | None = None) -> Frame:
    """Open the training rows. With a crosswalk, they need not have the source column."""
    kinds = fitting_kinds(given) | {
        recoder.source: "text",
        recoder.target: "text",
        split: "boolean",
    }
    is_optional = recoder.crosswalk is not None and recoder.source != recoder.target
    optional = [recoder.source] if is_optional else []
    rows = open_rows(find_files(given.train), given, kinds, recoder.skills, optional)
    return rows.for_fitting([*kinds, recoder.skills])

"""Open the files of rows, with the columns that a job uses in the types that it needs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import polars as pl

from c2c_fast.crosswalk.pairs import sides
from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.frames import fitting_columns
from c2c_fast.encoding.skills import with_skills
from c2c_fast.encoding.text import as_text, is_text
from c2c_fast.errors import InputError
from c2c_fast.fit.state import ModelState
from c2c_fast.io.paths import FileOptions, reading
from c2c_fast.io.read import Files
from c2c_fast.io.unpack import is_compressed
from c2c_fast.parallel.streams import Frame, collect
from c2c_fast.recoder import Recoder

# Below this size, reading a file once beats streaming it several times.
_SMALL_BYTES = 1 << 27
_AS_READ = "_as_read_c2c"

# What to read each column as. A role that the user did not name is the key None.
Kinds = dict[str | None, str | None]
# The codes that a column's cells should be among.
Codes = dict[str | None, CodeList]


@dataclass(frozen=True)
class InputRows:
    """Rows from files. Columns that had to be built for a model are taken out of results again."""

    name: str
    parts: dict[Path, pl.LazyFrame]
    added: frozenset[str] = frozenset()

    @property
    def frame(self) -> pl.LazyFrame:
        return pl.concat(self.parts.values())

    def only(self, paths: Iterable[Path]) -> "InputRows":
        """Return the rows of some of the files."""
        parts = {path: self.parts[path] for path in paths}
        return InputRows(self.name if len(parts) > 1 else str(*parts), parts, self.added)

    def without(self, columns: Iterable[str]) -> "InputRows":
        """Leave some more columns out of results."""
        return InputRows(self.name, self.parts, self.added.union(columns))

    def for_fitting(self, columns: Iterable[str | None]) -> Frame:
        """Return some columns, in memory if the files are small."""
        schema = self.frame.collect_schema()
        present = [name for name in dict.fromkeys(columns) if name and name in schema]
        chosen = self.frame.select(pl.selectors.by_name(*present))
        # The size of what is packed, piped or far away is not known.
        is_plain = all(path.is_file() and not is_compressed(path) for path in self.parts)
        if not is_plain or sum(path.stat().st_size for path in self.parts) > _SMALL_BYTES:
            return chosen
        with reading(self.name):
            return collect(chosen)

    def restore(self, result: pl.DataFrame) -> pl.DataFrame:
        """Give a result the input's own columns."""
        kept = [name for name in result.columns if name.endswith(_AS_READ)]
        if kept:
            own = (result[name].rename(name.removesuffix(_AS_READ)) for name in kept)
            result = result.with_columns(own).drop(pl.selectors.by_name(*kept))
        added = [name for name in result.columns if name in self.added]
        return result.drop(pl.selectors.by_name(*added)) if added else result


def open_files(
    pattern: str,
    given: SimpleNamespace,
    kinds: Kinds,
    skills: str | None = None,
    optional: Collection[str | None] = (),
) -> Files:
    """Open files that have the columns in `kinds`, and `skills` or the id that leads to them."""
    if skills:
        kinds = {given.skills_id if given.skills_table else skills: "text"} | kinds
    options = FileOptions(
        given.encoding, given.separator, given.decimal, given.rows_sheet, given.quoted
    )
    named = {name: kind for name, kind in kinds.items() if name}
    replicates = getattr(given, "replicates", None) or ()  # They may be patterns.
    return Files.open(pattern, named, options, [*filter(None, optional), *replicates])


def read_rows(
    files: Files,
    given: SimpleNamespace,
    kinds: Kinds,
    skills: str | None = None,
    codes: Codes | None = None,
) -> InputRows:
    """Parse the columns in `kinds`, and build the skills."""
    if replicates := [name for name in getattr(given, "replicates", None) or () if name in kinds]:
        heading = next(iter(files.frames.values())).collect_schema()
        weights: Kinds = dict.fromkeys(fitting_columns(heading, replicates), "number")
        kinds = weights | kinds
    categorical = [name for name in getattr(given, "categorical", None) or () if name in kinds]
    parts = files.parsed(
        {name: "text" if name in categorical else kind for name, kind in kinds.items() if name}
    )
    schema = next(iter(parts.values())).collect_schema()
    numeric = [name for name in categorical if schema[name].is_numeric()]
    built = [pl.selectors.by_name(*numeric).cast(pl.String).str.strip_suffix(".0")]

    def rebuild(name: str, column: pl.Expr) -> None:
        built.extend([pl.selectors.by_name(name).alias(name + _AS_READ), column])

    for name, known in (codes or {}).items():
        # A spreadsheet's numbers match by value, as those of any other file do.
        if name and len(numbers := files.stored_numbers(name)):
            rebuild(
                name, pl.selectors.by_name(name).replace(as_text(numbers), known.respell(numbers))
            )
    if skills and not given.skills_table and is_text(schema[skills]):
        text = pl.selectors.by_name(skills).as_expr().cast(pl.String)
        rebuild(skills, text.str.split(given.skills_separator))
    parts = {path: frame.with_columns(built) for path, frame in parts.items()}
    if not (skills and given.skills_table):
        return InputRows(files.name, parts)
    if skills in schema:
        raise InputError(f"The rows have a column {skills!r} already. Rename it, or pass --skills.")
    long: Kinds = dict.fromkeys((given.skills_id, given.skills_column), "text")
    tables = (open_rows(pattern, given, long).for_fitting(long) for pattern in given.skills_table)
    with reading(" or ".join([files.name, *given.skills_table]), ()):
        listing = collect(pl.concat([table.lazy() for table in tables], how="vertical_relaxed"))
        ids = pl.concat(parts.values()).select(pl.selectors.by_name(given.skills_id))
        lists = with_skills(collect(ids.unique()), listing, given.skills_id, given.skills_column)
    by_id = lists.lazy().rename({"skills": skills})
    joined = {
        path: frame.join(by_id, given.skills_id, "left", nulls_equal=True, maintain_order="left")
        for path, frame in parts.items()
    }
    return InputRows(files.name, joined, frozenset([skills]))


def open_rows(
    pattern: str,
    given: SimpleNamespace,
    kinds: Kinds,
    skills: str | None = None,
    optional: Collection[str | None] = (),
    codes: Codes | None = None,
) -> InputRows:
    """Open and parse files that are used in one way only."""
    files = open_files(pattern, given, kinds, skills, optional)
    return read_rows(files, given, kinds, skills, codes)


def crosswalk_codes(recoder: Recoder, side: int) -> CodeList:
    """Return the crosswalk's source (0) or target (1) codes; without one, none."""
    if recoder.crosswalk is None:
        return CodeList.of(pl.Series(dtype=pl.String))
    return CodeList.of(recoder.crosswalk.pairs[sides(recoder.direction)[side]])


def fitting_kinds(given: SimpleNamespace) -> Kinds:
    """Return the kinds of the evidence, the weight and the id, before any model knows them."""
    features: Kinds = dict.fromkeys(given.features or ())
    texts: Kinds = dict.fromkeys((given.sector, given.id, *(given.text or ())), "text")
    return texts | features | {given.weight: "number"}


def result_kinds(given: SimpleNamespace) -> Kinds:
    """Return the kinds of the columns that a result reads."""
    labels = (name for own in (given.by, given.strata, given.cluster) for name in own or ())
    kinds: Kinds = dict.fromkeys(labels, "text")
    # Values may be Booleans too, so their cells decide.
    return (
        kinds | dict.fromkeys(given.values or ()) | dict.fromkeys(given.replicates or (), "number")
    )


def applying_kinds(model: ModelState, encoder: Encoder, given: SimpleNamespace) -> Kinds:
    """Return the kinds of the columns that a model and a result read."""
    kinds: Kinds = {model.id: "text"} | result_kinds(given)
    kinds |= {
        own.name: own.kind for role in ("sector", "text", "features") for own in encoder.named(role)
    }
    return kinds | {model.weight: "number", model.source: "code"}


def open_training(given: SimpleNamespace, recoder: Recoder, split: str | None = None) -> Frame:
    """Open the training rows. With a crosswalk, they need not have the source column."""
    codes = {
        recoder.source: crosswalk_codes(recoder, 0),
        recoder.target: crosswalk_codes(recoder, 1),
    }
    kinds = fitting_kinds(given) | dict.fromkeys(codes, "code") | {split: "boolean"}
    is_optional = recoder.crosswalk is not None and recoder.source != recoder.target
    optional = [recoder.source] if is_optional else []
    rows = open_rows(given.train, given, kinds, recoder.skills, optional, codes)
    return rows.for_fitting([*kinds, recoder.skills])

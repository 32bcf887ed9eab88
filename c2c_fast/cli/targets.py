"""Where results go: standard output, files, a folder or an object store."""

import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from c2c_fast.apply import names
from c2c_fast.cli.arguments import is_official
from c2c_fast.errors import InputError, listed
from c2c_fast.io.folders import (
    ONE_PARTITION,
    is_folder,
    mirrored,
    replacing_folder,
    require_replaceable,
)
from c2c_fast.io.paths import STANDARD_INPUT, address_of, find_files, partition_keys
from c2c_fast.io.unpack import bare
from c2c_fast.io.write import replacing, require_writable, written_format


@dataclass(frozen=True)
class Targets:
    """Each output, None for standard output, and the input files that go to it."""

    files: list[tuple[Path | None, list[Path]]]
    folder: Path | None = None
    dropped: Sequence[str] = ()  # what the old folder has, and the new one will not

    def open(self, renaming: contextlib.ExitStack) -> list[Path | None]:
        """Give each output a temporary name, until `renaming` closes with no error."""
        outputs = [output for output, _ in self.files]
        if self.folder is None:
            return [output and renaming.enter_context(replacing(output)) for output in outputs]
        new = renaming.enter_context(replacing_folder(self.folder))
        paths = [new / output.relative_to(self.folder) for output in outputs if output]
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        return list(paths)


def plan_targets(
    given: SimpleNamespace, inputs: list[Path], others: Sequence[Path], pattern: str = ""
) -> Targets:
    """Pair outputs with the files of the rows, which the `pattern` found. None may be an input."""
    output: str = given.output
    if output in (None, "-"):
        if given.as_json:
            raise InputError("--json takes standard output, so name a file for the rows with -o.")
        if sys.__stdout__ is None:
            raise InputError("Standard output is closed, so name a file for the rows with -o.")
        return Targets([(None, inputs)])
    target = Path(output).expanduser()
    files = [(target, inputs)]
    if is_folder(output):
        return _plan_folder(given, inputs, others, pattern)
    if "*" in output:
        files = [(Path(str(target).replace("*", bare(path).stem)), [path]) for path in inputs]
    _require_distinct([path for path, _ in files], output)
    for path, _ in files:
        written_format(path)
        require_new(path, [*inputs, *others])
    return Targets(list(files))


def _require_distinct(outputs: Sequence[Path], name: str) -> None:
    if len(set(outputs)) < len(outputs):
        raise InputError(
            f"Several inputs have one name, so {name!r} cannot tell their outputs apart."
        )


def _plan_folder(
    given: SimpleNamespace, inputs: list[Path], others: Sequence[Path], pattern: str
) -> Targets:
    output, folder = given.output, Path(given.output).expanduser()
    if not pattern or given.result in ("totals", "estimate") or address_of(folder):
        raise InputError(
            f"This result is one table, so name a file for it, and not the folder {output!r}. "
            "Only recoded rows go to a folder, and only to a local one."
        )
    if address_of(inputs[0]):
        raise InputError("Rows from an object store go to one file. Name a .parquet file.")
    within = mirrored(pattern, inputs)
    _require_apart(folder, [*inputs, *others], pattern)
    dropped = require_replaceable(folder, within, names.CODE)
    if dropped and not Path(pattern).expanduser().is_dir():
        raise InputError(
            f"The folder {output!r} would be replaced as a whole, and lose {listed(dropped)}. "
            f"{ONE_PARTITION}"
        )
    for key, value in partition_keys(folder / "file").items():
        if any(partition_keys(path).get(key, value) != value for path in inputs):
            raise InputError(f"{output!r} is for {key}={value}. Name the input's own {key}.")
    files = [(folder / name, [path]) for name, path in zip(within, inputs, strict=True)]
    _require_distinct(within, output)
    return Targets(list(files), folder, dropped)


def _require_apart(folder: Path, inputs: Sequence[Path], pattern: str) -> None:
    own = folder.resolve()
    if any(own in path.resolve().parents for path in inputs) or own == Path.cwd():
        raise InputError(
            f"The folder {str(folder)!r} holds an input or is the working folder, and would be "
            "replaced. Write to another one."
        )
    given = Path(pattern).expanduser().resolve()
    if given in own.parents or any(each.match(str(given)) for each in (own, *own.parents)):
        raise InputError(
            f"The folder {str(folder)!r} is within the input, which would then hold rows twice. "
            "Write to another one."
        )


def require_new(output: Path, inputs: Sequence[Path]) -> None:
    """Raise unless a file can be written, and is not one that is being read."""
    require_writable(output)
    # An address may stand for all the objects under it, or for those that match it.
    remote = [path for path in inputs if address_of(path)]
    is_read = any(own.match(str(path)) for path in remote for own in (output, *output.parents)) or (
        output.exists() and any(path.exists() and output.samefile(path) for path in inputs)
    )
    if STANDARD_INPUT in inputs and output.exists():
        with contextlib.suppress(OSError):  # It has no descriptor.
            is_read |= os.path.samestat(os.fstat(sys.stdin.fileno()), output.stat())
    if is_read:
        raise InputError(
            f"{listed([address_of(output) or str(output)])} is an input, and would be lost. Write "
            "to another name."
        )


def other_inputs(given: SimpleNamespace, *more: str | None) -> list[Path]:
    """Return the files that a job reads beside its rows."""
    patterns = [
        *more,
        *(getattr(given, name, None) for name in ("counts", "known_totals", "examples")),
        *given.skills_table,
    ]
    files = (pattern for pattern in patterns if pattern and not is_official(pattern))
    return [path for pattern in files for path in find_files(pattern)]

"""Model files: a zip of one JSON manifest and plain arrays, with a checksum and no pickle."""

import hashlib
import json
import os
import zipfile
from typing import Any

import numba
import numpy as np
import polars as pl

from c2c_fast.errors import ModelFileError
from c2c_fast.fit.state import ModelState
from c2c_fast.forks import require_usable_process
from c2c_fast.io.write import replacing
from c2c_fast.kernels import Array
from c2c_fast.persistence.migrations import MIGRATIONS
from c2c_fast.persistence.records import require
from c2c_fast.persistence.schema import FORMAT, build_model, describe_model
from c2c_fast.version import __version__

_MANIFEST = "manifest.json"
_DTYPES = ("<f4", "<f8", "<i4", "<i8", "<u8")


def write_model_file(model: ModelState, path: str | os.PathLike[str]) -> None:
    """Write a model, replacing any old file only once the new one is whole."""
    arrays: dict[str, Array] = {}
    names: dict[int, str] = {}

    def set_aside(array: Array) -> dict[str, str]:
        name = names.setdefault(id(array), f"arrays/{len(names)}.npy")
        arrays[name] = np.ascontiguousarray(array)
        return {"array": name}

    libraries = {each.__name__: each.__version__ for each in (np, numba, pl)}
    manifest = {
        "format": "c2c_fast model",
        "format_version": FORMAT,
        "versions": {"c2c_fast": __version__, **libraries},
        "model": json.loads(json.dumps(describe_model(model), default=set_aside)),
    }
    manifest["sha256"] = _digest(manifest, arrays)
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as file:
        file.writestr(
            zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1, ensure_ascii=False)
        )
        for name, array in arrays.items():
            with file.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_model_file(path: str | os.PathLike[str]) -> ModelState:
    """Read a model, and check all of it before a kernel can see any."""
    require_usable_process()
    name = repr(os.fspath(path))
    try:
        with zipfile.ZipFile(os.path.expanduser(path)) as archive:  # noqa: PTH111
            size = os.path.getsize(archive.filename or path)  # noqa: PTH202
            unpacked = sum(member.file_size for member in archive.infolist())
            require(unpacked <= 1000 * size, "an implausible size")
            manifest = json.loads(archive.read(_MANIFEST))
            version = manifest["format_version"]
            if version <= FORMAT:
                return _read_model(archive, manifest)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelFileError(f"Cannot open the model {name}: {error.strerror}.") from error
    except Exception as error:
        cause = error if isinstance(error, ModelFileError) else f"{type(error).__name__}: {error}"
        raise ModelFileError(
            f"{name} is not an intact c2c_fast model: it is truncated, altered or another kind of "
            f"file ({cause}). Copy it again, or fit and save the model again."
        ) from error
    raise ModelFileError(
        f"{name} has model format {version}, and this c2c_fast ({__version__}) reads formats up to "
        f"{FORMAT}. Upgrade c2c_fast."
    )


def _read_model(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> ModelState:
    arrays = {}
    for name in archive.namelist():
        if name != _MANIFEST:
            with archive.open(name) as member:
                arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
    require(manifest.pop("sha256") == _digest(manifest, arrays), "a checksum that does not match")

    def with_arrays(part: dict[str, Any]) -> object:
        is_array = list(part) == ["array"] and isinstance(part["array"], str)
        return arrays[part["array"]] if is_array else part

    state = json.loads(json.dumps(manifest["model"]), object_hook=with_arrays)
    for version in range(manifest["format_version"], FORMAT):
        state = MIGRATIONS[version](state)
    return build_model(state)


def _digest(manifest: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(manifest).encode())
    for name, array in sorted(arrays.items()):
        require(array.dtype.str in _DTYPES and array.flags.c_contiguous, "an array of a wrong type")
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()

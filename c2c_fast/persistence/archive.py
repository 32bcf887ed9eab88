"""Model files: a zip of one JSON manifest and plain arrays, with no pickle.

The manifest mirrors the model's dataclasses by class and field name. Renaming either changes the
format: raise `FORMAT`, and migrate older manifests in `load`.
"""

import dataclasses
import hashlib
import json
import os
import types
import typing
import zipfile
from typing import Any

import numba
import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.evidence import Encoder, Feature
from c2c_fast.encoding.text import Vocabulary
from c2c_fast.errors import ModelFileError
from c2c_fast.fit.state import ModelState
from c2c_fast.io.write import replacing
from c2c_fast.kernels import Array
from c2c_fast.methods.registry import STORED_CLASSES
from c2c_fast.persistence.arrays import require
from c2c_fast.version import __version__

FORMAT = 1
_MANIFEST = "manifest.json"
_CLASSES = {
    each.__name__: each
    for each in (ModelState, Links, CodeList, Vocabulary, Encoder, Feature, *STORED_CLASSES)
}
_CLASSES["Fitted"] = _CLASSES.pop("ModelState")
_DTYPES = ("<f4", "<f8", "<i4", "<i8")


def write_model_file(fitted: ModelState, path: str | os.PathLike[str]) -> None:
    """Write a model, replacing any old file only once the new one is whole."""
    writer = _Writer()
    manifest = {
        "format": "c2c_fast model",
        "format_version": FORMAT,
        "versions": {
            "c2c_fast": __version__,
            **{each.__name__: each.__version__ for each in (np, numba, pl)},
        },
        "model": writer.describe(
            ModelState(
                **{each.name: getattr(fitted, each.name) for each in dataclasses.fields(fitted)}
            )
        ),
    }
    manifest["sha256"] = _digest(manifest, writer.arrays)
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(
            zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1, ensure_ascii=False)
        )
        for name, array in writer.arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_model_file(path: str | os.PathLike[str]) -> ModelState:
    """Read a model, and check all of it before a kernel can see any."""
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
    fitted: ModelState = _Reader(arrays).build(manifest["model"], ModelState)
    fitted.check()
    return fitted


def _digest(manifest: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(manifest).encode())
    for name, array in sorted(arrays.items()):
        require(array.dtype.str in _DTYPES and array.flags.c_contiguous, "an array of a wrong type")
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()


class _Writer:
    """Describes a model as JSON. An object that methods share is described once."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._seen: dict[int, dict[str, Any]] = {}

    def describe(self, value: Any) -> Any:
        if isinstance(value, pl.Series):
            return value.to_list()
        if isinstance(value, tuple):
            return [self.describe(each) for each in value]
        if isinstance(value, dict):
            return {key: self.describe(each) for key, each in value.items()}
        if id(value) in self._seen:
            return self._seen[id(value)]
        if isinstance(value, np.ndarray):
            name = f"arrays/{len(self.arrays)}.npy"
            self.arrays[name] = np.ascontiguousarray(value)
            return self._seen.setdefault(id(value), {"array": name})
        if not dataclasses.is_dataclass(value):
            return value
        if type(value) not in _CLASSES.values():
            raise ModelFileError(
                "This model holds a scikit-learn estimator or another method of your own, which "
                "only pickle can store, and model files hold no pickle because loading one runs "
                "code. Use pickle.dump(model, file), or fit the model with built-in methods."
            )
        number = len(self._seen)
        self._seen[id(value)] = {"same_as": number}
        state = {
            each.name: self.describe(getattr(value, each.name))
            for each in dataclasses.fields(value)
        }
        return {
            "class": type(value).__name__.replace("ModelState", "Fitted"),
            "object": number,
            **state,
        }


class _Reader:
    """Builds a model from its description, holding each value to its field's annotation."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._arrays, self._built = arrays, dict[int, Any]()

    def build(self, value: Any, hint: Any) -> Any:
        kind = typing.get_origin(hint) or hint
        arguments = typing.get_args(hint)
        if kind in (types.UnionType, typing.Union):
            return None if value is None else self.build(value, arguments[0])
        if kind is pl.Series:
            return pl.Series(values=value, dtype=pl.String)
        if kind is tuple:
            return tuple(self.build(each, arguments[0]) for each in value)
        if kind is dict:
            return {key: self.build(each, arguments[1]) for key, each in value.items()}
        if hint == Array:
            return self._arrays[value["array"]]
        if isinstance(value, dict):
            value = (
                self._built[value["same_as"]] if "same_as" in value else self._build_object(value)
            )
        require(isinstance(value, kind), "a value of the wrong type")
        return value

    def _build_object(self, state: dict[str, Any]) -> Any:
        cls = _CLASSES[state["class"]]
        hints = typing.get_type_hints(cls)
        built = cls(
            **{name: self.build(state[name], hints[name]) for name in hints if name in state}
        )
        return self._built.setdefault(state["object"], built)

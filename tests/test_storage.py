import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated import EVIDENCE, make_study
from sklearn.naive_bayes import GaussianNB

import c2c_fast as c2c
from c2c_fast.persistence import archive as storage

MODELS = Path(__file__).parent / "models"
FORMAT_1 = MODELS / "format1.c2c"


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = {name: np.lib.format.read_array(archive.open(name)) for name in names}
        return json.loads(archive.read("manifest.json")), arrays


def pack(path, manifest, arrays, reseal=False):
    if reseal:
        manifest = {key: value for key, value in manifest.items() if key != "sha256"}
        manifest["sha256"] = storage._digest(manifest, arrays)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for name, array in arrays.items():
            with archive.open(name, "w") as member:
                np.save(member, array)
    return path


def test_a_file_of_format_1_gives_the_results_that_it_always_gave():
    model, rows = c2c.load(FORMAT_1), pl.read_parquet(MODELS / "rows.parquet")
    assert_frame_equal(
        model.expand(rows), pl.read_parquet(MODELS / "format1_expand.parquet"), rel_tol=1e-9
    )
    assert_frame_equal(
        model.draw(rows, seed=3), pl.read_parquet(MODELS / "format1_draw.parquet"), rel_tol=1e-9
    )


def test_that_file_holds_every_class_that_can_be_saved():
    manifest = json.dumps(unpack(FORMAT_1)[0])
    assert [name for name in storage._CLASSES if f'"class": "{name}"' not in manifest] == []


def test_the_manifest_is_readable(small_model, tmp_path):
    small_model.save(tmp_path / "m")
    manifest = unpack(tmp_path / "m")[0]
    assert (manifest["format_version"], manifest["versions"]["c2c_fast"]) == (1, c2c.__version__)
    assert manifest["model"]["links"]["targets"]["vocabulary"]["texts"] == ["x", "y", "z"]


def test_an_estimator_is_refused_and_the_old_file_stays(tmp_path):
    crosswalk, train, _ = make_study()
    model = c2c.Recoder(
        crosswalk=crosswalk, methods=[c2c.Ensemble([GaussianNB(), "nb"])], **EVIDENCE
    ).fit(train)
    (tmp_path / "m").write_text("old")
    with pytest.raises(c2c.ModelFileError, match=r"pickle\.dump"):
        model.save(tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b.replace(b"c03", b"c33")]
)
def test_damaged_bytes(damage, tmp_path):
    (tmp_path / "m").write_bytes(damage(FORMAT_1.read_bytes()))
    with pytest.raises(c2c.ModelFileError, match="not an intact"):
        c2c.load(tmp_path / "m")


def test_altered_newer_and_missing_files(tmp_path):
    manifest, arrays = unpack(FORMAT_1)
    with pytest.raises(c2c.ModelFileError, match=r"format 2.*Upgrade"):
        c2c.load(pack(tmp_path / "m", {**manifest, "format_version": 2}, arrays))
    manifest["model"]["seed"] += 1
    with pytest.raises(c2c.ModelFileError, match="checksum"):
        c2c.load(pack(tmp_path / "m", manifest, arrays))
    with pytest.raises(c2c.ModelFileError, match="Cannot open"):
        c2c.load(tmp_path / "absent")


def test_every_array_is_checked_even_under_a_valid_checksum(tmp_path):
    manifest, arrays = unpack(FORMAT_1)
    c2c.load(pack(tmp_path / "m", manifest, arrays, reseal=True))
    for name, array in arrays.items():
        faults = [array[:-1]] + ([np.full_like(array, 2**30)] if array.dtype.kind == "i" else [])
        for fault in faults:
            with pytest.raises(c2c.ModelFileError, match="it has"):
                c2c.load(pack(tmp_path / "m", manifest, {**arrays, name: fault}, reseal=True))

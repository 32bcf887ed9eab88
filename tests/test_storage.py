import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import EVIDENCE, make_study
from sklearn.naive_bayes import GaussianNB

import c2c_fast as c2c
from c2c_fast.persistence import archive
from c2c_fast.persistence.evidence import EvidenceReader
from c2c_fast.persistence.schema import FORMAT

MODELS = Path(__file__).parent / "models"
FORMAT_1, FORMAT_2 = MODELS / "format1.c2c", MODELS / "format2.c2c"
ROWS = pl.read_parquet(MODELS / "rows.parquet")


def unpack(path):
    with zipfile.ZipFile(path) as file:
        names = [name for name in file.namelist() if name.endswith(".npy")]
        arrays = {name: np.lib.format.read_array(file.open(name)) for name in names}
        return json.loads(file.read("manifest.json")), arrays


def pack(path, manifest, arrays, reseal=False):
    if reseal:
        manifest = {key: value for key, value in manifest.items() if key != "sha256"}
        manifest["sha256"] = archive._digest(manifest, arrays)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("manifest.json", json.dumps(manifest))
        for name, array in arrays.items():
            with file.open(name, "w") as member:
                np.save(member, array)
    return path


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_file_of_each_format_gives_the_results_that_it_always_gave(version, tmp_path):
    model = c2c.load(MODELS / f"format{version}.c2c")
    model.save(tmp_path / "again")
    for own in (model, c2c.load(tmp_path / "again")):
        for verb, result in (("expand", own.expand(ROWS)), ("draw", own.draw(ROWS, seed=3))):
            expected = pl.read_parquet(MODELS / f"format{version}_{verb}.parquet")
            assert_frame_equal(result, expected, rel_tol=1e-9)


def test_the_newest_file_holds_every_tag():
    manifest = json.dumps(unpack(FORMAT_2)[0])
    tags = [name.removeprefix("_read_") for name in dir(EvidenceReader) if "_read_" in name]
    assert len(tags) > 5
    assert [tag for tag in tags if f'"tag": "{tag}"' not in manifest] == []


def test_a_migrated_model_with_counts_gives_freq_to_rows_without_evidence():
    model = c2c.load(MODELS / "format1_counts.c2c")
    pairs = model.expand({"code": ["A", "A"], "u": [None, 1.0], "s": [[], ["b"]]})
    for method in ("lda", "nb", "cosine", "half"):
        assert pairs[f"wei_{method}_c2c"][:2].to_list() == [0.99, 0.01]
        assert pairs[f"wei_{method}_c2c"][2] < 0.9


def test_a_file_states_its_constants_and_may_have_further_keys(tmp_path):
    manifest, arrays = unpack(FORMAT_2)
    model = manifest["model"]
    auto = model["scorers"][model["methods"]["auto"]]["evidence"]
    model["later"] = auto["later"] = "a key that this release does not know"
    expected = c2c.load(FORMAT_2).expand(ROWS)
    assert (
        c2c.load(pack(tmp_path / "m", manifest, arrays, reseal=True)).expand(ROWS).equals(expected)
    )
    auto["widest_gap"] = 0.0
    flat = c2c.load(pack(tmp_path / "m", manifest, arrays, reseal=True)).expand(ROWS)
    assert_allclose(flat["wei_auto_c2c"], flat["wei_naive_c2c"])


def test_neighbours_may_be_stored_in_any_order(two_classes):
    model = c2c.Recoder(None, methods="knn", features=["u", "v"]).fit(two_classes)
    scorer, order = model.scorers["knn"], np.random.default_rng(0).permutation(400)
    points = type(scorer.evidence.points)(
        *(each[..., order].copy() for each in scorer.evidence.points)
    )
    shuffled = dataclasses.replace(
        scorer, evidence=dataclasses.replace(scorer.evidence, points=points)
    )
    other = dataclasses.replace(model, scorers=model.scorers | {"knn": shuffled})
    assert_frame_equal(other.expand(two_classes), model.expand(two_classes))


def test_the_manifest_is_readable(small_model, tmp_path):
    small_model.save(tmp_path / "m")
    manifest = unpack(tmp_path / "m")[0]
    assert (manifest["format_version"], manifest["versions"]["c2c_fast"]) == (2, c2c.__version__)
    assert manifest["model"]["links"]["targets"]["texts"] == ["x", "y", "z"]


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
    with pytest.raises(c2c.ModelFileError, match=r"format 3.*Upgrade"):
        c2c.load(pack(tmp_path / "m", {**manifest, "format_version": 3}, arrays))
    manifest["model"]["seed"] += 1
    with pytest.raises(c2c.ModelFileError, match="checksum"):
        c2c.load(pack(tmp_path / "m", manifest, arrays))
    with pytest.raises(c2c.ModelFileError, match="Cannot open"):
        c2c.load(tmp_path / "absent")


@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_2])
def test_every_array_is_checked_even_under_a_valid_checksum(tmp_path, path):
    manifest, arrays = unpack(path)
    c2c.load(pack(tmp_path / "m", manifest, arrays, reseal=True))
    # Format 1 also held the layout of k-d trees, which is not read.
    knn = manifest["model"]["scorers"]["knn"] if path == FORMAT_1 else {}
    unread = [knn[key]["array"] for key in ("node_start", "box", "span") if key in knn]
    for name, array in arrays.items():
        faults = [array[:-1]] + ([np.full_like(array, 2**30)] if array.dtype.kind == "i" else [])
        for fault in faults * (name not in unread and array.size > 0):
            with pytest.raises(c2c.ModelFileError, match="not an intact"):
                c2c.load(pack(tmp_path / "m", manifest, {**arrays, name: fault}, reseal=True))

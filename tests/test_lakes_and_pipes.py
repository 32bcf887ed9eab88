"""Partitioned folders, compressed files, pipes and an object store."""

import bz2
import gzip
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import zipfile
from pathlib import Path

import polars as pl
import pytest
from commands import attempt, run
from polars.testing import assert_frame_equal

import c2c_fast as c2c

ROWS = pl.DataFrame(
    {"code": list("AB" * 60), "year": [2025] * 40 + [2026] * 80, "place": ["a/b", None, "ü"] * 40}
).with_row_index("id")
TEXT = b"code,n\nA,1\nB,2\n"
CODED = [("A", "x"), ("B", "z")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, small_model):
    monkeypatch.chdir(tmp_path)
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    small_model.save("m.c2c")


def write_lake(rows, name="lake"):
    rows.lazy().sink_parquet(
        pl.PartitionBy(name, key=["year", "place"], include_key=False), mkdir=True
    )


def contents(name):
    return {own.relative_to(name): own.read_bytes() for own in Path(name).rglob("*.*")}


def coded(source):
    return pl.read_csv(source).select("code", "g_new_c2c").rows()


class TestFolders:
    @pytest.fixture(autouse=True)
    def lake(self, folder):
        write_lake(ROWS)
        run("apply m.c2c lake -o coded/")

    def test_the_same_partitions_come_out(self, small_model):
        assert contents("coded").keys() == contents("lake").keys()
        found = pl.read_parquet("coded", hive_partitioning=True)
        expected = small_model.expand(ROWS).drop("index_c2c")
        assert_frame_equal(found.select(expected.columns).sort("id", "g_new_c2c"), expected)
        assert found["index_c2c"].n_unique() == ROWS.height
        assert "year" not in pl.read_parquet_schema(next(Path("coded").rglob("*.parquet")))

    def test_a_partition_that_the_input_has_lost_goes(self):
        write_lake(ROWS.filter(year=2026), "later")
        assert "Removed the results for 'year=2025" in run("apply m.c2c later -o coded/").stderr
        assert [own.name for own in Path("coded").iterdir()] == ["year=2026"]

    def test_one_partition_can_be_written_alone(self):
        before = contents("coded/year=2025")
        run("apply m.c2c lake/year=2026 --as predict -o coded/year=2026/")
        assert contents("coded/year=2025") == before
        assert c2c.read_table("coded/year=2026").height == 80

    @pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
    def test_linked_partitions_are_read_once(self):
        Path("lake/year=2025").rename("archive")
        Path("lake/year=2025").symlink_to("../archive")
        assert c2c.read_table("lake").height == ROWS.height
        Path("lake/year=0").symlink_to("../archive")
        assert "twice" in run("apply m.c2c lake", 1).output

    @pytest.mark.parametrize("status", [1, 3])
    def test_a_failure_keeps_the_old_folder(self, status):
        before = contents("coded")
        write_lake(ROWS.with_columns(code=pl.lit("Q") if status == 3 else "code"), "broken")
        if status == 1:
            last = max(Path("broken").rglob("*.parquet"))
            whole = last.read_bytes()
            last.write_bytes(whole[:4] + bytes(60) + whole[64:])
        run("apply m.c2c broken -o coded/", status)
        assert contents("coded") == before
        assert not list(Path().glob(".*"))

    @pytest.mark.parametrize(
        ("line", "cause"),
        [
            ("lake -o lake/", "holds an input"),
            ("lake -o ./", "holds an input"),
            ("lake -o lake/coded/", "within the input"),
            ("lake -o other/", "which is no result"),
            ("lake/year=2026 -o coded/", "name its folder"),
            ("lake/*6 -o coded/", "and lose 'year=2025"),
            ("lake/year=2026 -o coded/year=2025/", "the input's own year"),
            ("lake/* -o lake/coded/", "within the input"),
            ("lake -o project/", "not laid out"),
            ("lake --as totals -o sums/", "one table"),
            ("lake -o m.c2c/", "is a file"),
        ],
    )
    def test_what_would_lose_data_is_refused(self, line, cause):
        write_lake(ROWS, "other")
        shutil.copytree("coded", "project/first")
        before = contents(".")
        assert cause in run(f"apply m.c2c {line}", 1).output
        assert contents(".") == before


def zipped(**members):
    with zipfile.ZipFile("rows.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return "rows.zip"


@pytest.mark.parametrize(("ending", "packer"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_text_is_read_whole_or_refused(ending, packer):
    (path := Path(f"rows.csv.{ending}")).write_bytes(packer.compress(TEXT))
    assert c2c.read_table(path).rows() == [("A", 1), ("B", 2)]
    assert not list(Path("scratch").iterdir())
    run(f"apply m.c2c {path} --as predict -o out.csv.gz")
    assert coded(gzip.decompress(Path("out.csv.gz").read_bytes())) == CODED
    path.write_bytes(packer.compress(TEXT)[:-6])
    assert f"Could not read '{path}'" in run(f"apply m.c2c {path}", 1).output


def test_a_zip_holds_one_table():
    extras = {"README.txt": "About", "__MACOSX/._key.csv": "x", "terms.pdf": "x"}
    name = zipped(**{"data/key.csv": "old,new\n01,2\n"}, **extras)
    assert c2c.Crosswalk.read(name).pairs.rows() == [("01", "2")]
    with pytest.raises(c2c.InputError, match=r"one table, but has 'a.csv', 'b.csv.gz'"):
        c2c.read_table(zipped(**{"a.csv": TEXT, "b.csv.gz": gzip.compress(TEXT)}))


def test_errors_name_the_file_and_not_its_copy():
    name = zipped(**{"a.csv": "n,m\n1,2"})
    output = run(f"apply m.c2c {name}", 1).output
    assert "rows.zip" in output
    assert "scratch" not in output


def test_standard_input():
    line = [sys.executable, "-m", "c2c_fast", "apply", "m.c2c", "-", "--as", "predict"]
    assert coded(subprocess.run(line, input=TEXT, capture_output=True).stdout) == CODED
    Path("own.csv").write_bytes(TEXT)
    with Path("own.csv").open() as own:
        assert subprocess.run([*line, "-o", "own.csv"], stdin=own).returncode == 1
    assert "only once" in run("recode - --train -", 1).output


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
def test_a_named_pipe():
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[TEXT], daemon=True).start()
    assert coded(run("apply m.c2c pipe --as predict -q").stdout_bytes) == CODED


@pytest.fixture
def bucket(monkeypatch):
    """A mock of S3 on loopback. With these settings, no client looks elsewhere for credentials."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "REGION": "us-east-1",
        "ALLOW_HTTP": "true",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    boto3.client("s3").create_bucket(Bucket="lake")
    yield "s3://lake"
    server.stop()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_an_object_store(bucket, small_model):
    write_lake(ROWS, f"{bucket}/rows")
    line = f"apply m.c2c {bucket}/rows/ --as predict -o {bucket}/coded.parquet"
    run(line)
    found = c2c.read_table(f"{bucket}/coded.parquet")
    expected = small_model.predict(ROWS)
    assert_frame_equal(found.select(expected.columns).sort("id"), expected)
    write_lake(ROWS.with_columns(code=pl.lit("Q")), f"{bucket}/rows")
    run(line, 3)
    assert c2c.read_table(f"{bucket}/coded.parquet").equals(found)
    assert "Check the address" in attempt(f"apply m.c2c {bucket}/none.parquet").output
    assert "is an input" in run(f"apply m.c2c {bucket}/rows/ -o {bucket}/rows/a.parquet", 1).output

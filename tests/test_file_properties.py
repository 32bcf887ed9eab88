"""Generated tables, saved in each format and dialect: whole, cut short, or with a bit flipped."""

import csv
import io
import random
from pathlib import Path

import polars as pl
import pyreadstat
import pytest
from commands import attempt
from workbooks import write_sheets

PIECES = ["a", "Peña", "東京", "007", "1,5", ";", "|", "\t", '"', "\n", " b", "=", "NA", "#"]
TYPED = ["parquet", "arrow", "dta", "sav", "zsav", "xpt", "xlsx", "xls", "ods"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch, small_model):
    monkeypatch.chdir(tmp_path)
    small_model.save("m.c2c")


def generate(seed, n_rows):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(PIECES, k=rng.randint(1, 3))).strip() or "c"

    columns = {f"t{n}": [text() for _ in range(n_rows)] for n in range(rng.randint(1, 3))}
    columns["code"] = rng.choices("AB", k=n_rows)
    return pl.DataFrame(columns).select(rng.sample(list(columns), len(columns)))


def save(table, ending):
    path = Path(f"rows.{ending}")
    if ending in ("parquet", "arrow"):
        table.write_parquet(path, row_group_size=7) if ending == "parquet" else table.write_ipc(
            path
        )
    elif ending in ("sav", "zsav"):
        pyreadstat.write_sav(table, str(path), compress=ending == "zsav")
    elif ending in ("dta", "xpt"):
        (pyreadstat.write_dta if ending == "dta" else pyreadstat.write_xport)(table, str(path))
    else:
        write_sheets(path, rows=[table.columns, *table.rows()])
    return path


def read(path, *options):
    """Return the rows that come back, or None if the file is refused."""
    result = attempt(["apply", "m.c2c", str(path), "--as", "predict", "-o", "o.arrow", *options])
    if result.exit_code:
        assert (result.exit_code, path.name in result.stderr) == (1, True), result.output
        return None
    return pl.read_ipc(Path("o.arrow").read_bytes()).drop(pl.selectors.ends_with("_c2c"))


@pytest.mark.parametrize("seed", range(60))
def test_a_text_file_comes_back_equal(seed):
    rng, table = random.Random(seed), generate(seed, 12)
    text = io.StringIO()
    text.write(rng.choice(["", "", "A title\r\n\r\n"]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting)
    writer.writerows([table.columns, *table.rows()])
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "gb18030"])
    ended = text.getvalue().replace("\r\n", rng.choice(["\n", "\r\n", "\r", "\r\r\n"]))
    (path := Path("rows.csv")).write_bytes(ended.encode(encoding))
    unaided = read(path)
    assert unaided is None or unaided.equals(table)
    assert read(path, "--quoted", "--encoding", encoding).equals(table)


@pytest.mark.parametrize("seed", range(20))
def test_a_text_file_that_quotes_nothing_keeps_its_rows(seed):
    table = generate(seed, 12).with_columns(pl.all().str.replace_all(r"\s", "_"))
    table.write_csv(path := Path("rows.tsv"), separator="\t", quote_style="never")
    unaided = read(path)
    assert unaided is None or unaided["code"].equals(table["code"])
    assert read(path, "--unquoted").equals(table)


@pytest.mark.parametrize("ending", TYPED)
def test_other_formats_come_back_equal(ending):
    for seed in range(3):
        table = generate(seed, 20)
        assert read(save(table, ending)).equals(table)


@pytest.mark.parametrize("ending", TYPED)
def test_a_file_that_is_cut_short_loses_no_row(ending):
    table, rng = generate(1, 20), random.Random(0)
    whole = (path := save(table, ending)).read_bytes()
    for size in rng.sample(range(len(whole)), 12):
        path.write_bytes(whole[:size])
        rows = read(path)
        # SAS's transport format has no count of rows, only records of 80 bytes.
        assert rows is None or rows.equals(table) or (ending == "xpt" and size % 80 == 0)


def test_a_text_file_that_is_cut_short_is_refused_unless_its_last_row_is_full():
    whole = 'code,a,b\nA,"one, two",x\nB,"three",y\n'
    for size in range(len("code,a,b\n"), len(whole)):
        (path := Path("rows.csv")).write_text(cut := whole[:size])
        assert (read(path) is not None) == cut.endswith(("\n", '",', "x", "y"))


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "ods"])
def test_a_flipped_bit_loses_no_row(ending):
    """These formats state their size twice, or have checksums."""
    table, rng = generate(1, 20), random.Random(0)
    whole = (path := save(table, ending)).read_bytes()
    for bit in rng.sample(range(8 * len(whole)), 60):
        data = bytearray(whole)
        data[bit // 8] ^= 1 << bit % 8
        path.write_bytes(data)
        rows = read(path)
        assert rows is None or rows.height == table.height

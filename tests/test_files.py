"""Files of rows as people save them: each is read right, or refused with its cause."""

import datetime as dt
import itertools
import json
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from commands import attempt, run
from workbooks import ERROR, Formatted, Merged, write_sheets

import c2c_fast as c2c

CLEAN = "id,code,u,note\n007,A,1.5,Café crème\n008,A,,Über größer\n009,B,1234.5,Déjà vu\n"
SHEETS = ["xlsx", "xls", "ods"]


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch, small, small_model, two_classes):
    monkeypatch.chdir(tmp_path)
    small_model.save("freq.c2c")
    small.pairs.write_csv("key.csv")
    c2c.Recoder(crosswalk=small, methods="lda", features="u").fit(two_classes).save("lda.c2c")


def save(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def predicted(files, model="freq.c2c"):
    run(f"apply {model} {files} --as predict -o out.parquet")
    return pl.read_parquet("out.parquet").drop("confidence_c2c", "method_c2c")


def refusal(files, model="freq.c2c"):
    Path("out.csv").write_text("old")
    message = run(f"apply {model} {files} -o out.csv", 1).stderr
    assert Path("out.csv").read_text() == "old"
    return message


def model_of(*codes):
    crosswalk = c2c.Crosswalk({"old": codes, "new": [f"to {code}" for code in codes]})
    c2c.Recoder(crosswalk=crosswalk, methods="naive").fit().save("codes.c2c")
    return "codes.c2c"


class TestStreams:
    @pytest.fixture
    def damaged(self):
        """A file whose last row group makes Polars panic."""
        rows = pl.DataFrame({"code": ["A", "B"] * 1500, "u": 1.0, "year": 2008})
        rows.write_parquet("rows.parquet", row_group_size=1000)
        at = pq.ParquetFile("rows.parquet").metadata.row_group(2).column(1).data_page_offset
        whole = Path("rows.parquet").read_bytes()
        for byte, bit in itertools.product(range(11, 25), (1, 6)):
            data = bytearray(whole)
            data[at + byte] ^= 1 << bit
            Path("rows.parquet").write_bytes(data)
            try:
                pl.read_parquet("rows.parquet")
            except pl.exceptions.PanicException:
                return pl.scan_parquet("rows.parquet")
            except pl.exceptions.PolarsError:
                pass
        pytest.fail("No flipped bit makes Polars panic any more.")

    def test_a_damaged_page_stops_every_job(self, damaged, small, small_model):
        forward = {"crosswalk": small, "direction": "forward", "features": "u"}
        for job in (
            lambda: small_model.predict(damaged).collect(),
            lambda: small_model.totals(damaged, values="u").collect(),
            lambda: c2c.Recoder(**forward).fit(damaged),
            lambda: c2c.Recoder(**forward).evaluate(damaged),
            lambda: c2c.Recoder(crosswalk=small, weight="u").fit({"code": ["x"], "u": 1}, damaged),
            lambda: small.check(damaged, weight="u"),
            lambda: c2c.harmonize(
                damaged, crosswalks={2010: small}, direction="forward", methods=[]
            ).collect(),
        ):
            with pytest.raises(c2c.InputError, match="to their end"):
                job()
        assert "'rows.parquet'" in refusal("rows.parquet")
        harmonizing = "harmonize rows.parquet --crosswalk 2010=key.csv --direction forward"
        assert "to their end" in run(f"{harmonizing} -o all.csv", 1).stderr

    def test_a_row_group_that_understates_its_rows(self):
        pl.DataFrame({"code": ["A"] * 23}).write_parquet("rows.parquet", row_group_size=13)
        whole, n_misread = Path("rows.parquet").read_bytes(), 0
        for at in (at for at, byte in enumerate(whole) if byte == 2 * 13):
            Path("rows.parquet").write_bytes(whole[:at] + bytes([2 * 12]) + whole[at + 1 :])
            result = attempt("apply freq.c2c rows.parquet --as predict")
            n_misread += "22 of its 23 rows" in result.stderr
            assert result.exit_code == 1 or "23 rows in" in result.stderr
        assert n_misread

    def test_a_source_that_can_be_read_only_once(self, small, two_classes):
        once = pl.scan_arrow_c_stream(two_classes.to_arrow().to_reader())
        with pytest.raises(c2c.InputError, match="0 rows in one pass and 400 in another"):
            c2c.Recoder(crosswalk=small, methods="lda", features="u").fit(once)


class TestText:
    @pytest.mark.parametrize(
        ("text", "encoding"),
        [
            (CLEAN, "utf-8-sig"),
            (CLEAN, "utf-32"),
            (CLEAN.replace(",", "\t"), "utf-16"),
            (CLEAN.replace(",", "|").strip(), "utf-8"),
            *((CLEAN.replace("\n", end), "utf-8") for end in ("\r", "\r\n", "\r\r\n")),
            (CLEAN.replace("\n008", "\r008"), "utf-8"),
            (CLEAN.replace(",", ";").replace(".5", ",5").replace("1234", "1.234"), "utf-8"),
            (CLEAN.replace("1234.5", '"1,234.5"').replace(",,", ",NA,"), "utf-8"),
            (CLEAN.replace("code,u", " Code,U "), "utf-8"),
            (CLEAN.replace(",Café crème", ', "Café crème"'), "utf-8"),
            (CLEAN.replace("crème\n", "crème,\n"), "utf-8"),
            ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
            ('"Survey,\nof 2008"\n' + CLEAN, "utf-8"),
            ("Survey, 2008\n\n" + CLEAN.replace("\n008", "\n\n,,,\n \n008") + "\n", "utf-8"),
        ],
    )
    def test_dialects(self, text, encoding):
        printed = run(f"apply lda.c2c {save('odd.csv', text, encoding)}").stdout
        assert printed == run(f"apply lda.c2c {save('clean.csv', CLEAN)}").stdout
        assert printed.splitlines()[1].startswith("007,A,1.5,Café crème,0,x")

    def test_a_wrapped_heading_in_a_file_of_carriage_returns(self):
        rows = predicted(save("rows.csv", 'code,"age\nin years"\rA,1\rA,2\r'))
        assert rows["age\nin years"].to_list() == ["1", "2"]

    def test_a_blank_line_in_one_column_is_a_row(self):
        for end in ("\n", "\r\r\n"):
            rows = predicted(save("rows.csv", end.join(["code", "A", "", "B", ""])))
            assert rows["g_new_c2c"].to_list() == ["x", None, "z"]

    @pytest.mark.parametrize(
        ("word", "encoding"),
        [("Peña", "cp1252"), ("Москва", "cp1251"), ("東京都", "shift_jis"), ("Peña", "utf-16-le")],
    )
    def test_encodings_are_asked_for(self, word, encoding):
        save("rows.csv", "code,t\n" + "B,plain\n" * 50 + f"B,{word}\n", encoding)
        assert "--encoding" in refusal("rows.csv")
        assert predicted(f"rows.csv --encoding {encoding}")["t"][-1] == word

    @pytest.mark.parametrize(
        "cells", [['"', "bolts", '"'], ['"Big nails', "bolts", 'of 5"'], ['"Big" nails', "b", "c"]]
    )
    @pytest.mark.parametrize(
        "layout", ["code\tn\tt\nA\t1\t{}", "t\tcode\n{}\tA", "n\tt\tcode\n1\t{}\tA"]
    )
    def test_stray_quotes_swallow_no_rows(self, cells, layout):
        header, row = layout.split("\n")
        save("rows.tsv", "\n".join([header, *map(row.format, ["nails", *cells]), ""]))
        assert "Line 3 of 'rows.tsv'" in refusal("rows.tsv")
        assert predicted("rows.tsv --unquoted")["t"].to_list() == ["nails", *cells]

    def test_inches_and_cells_of_several_lines(self):
        save("rows.csv", 'code,t\nA,5" pipe\nA,"one\ntwo"\nB,6" pipe\nB,"a\nb, c"\n')
        assert predicted("rows.csv")["t"].to_list() == ['5" pipe', "one\ntwo", '6" pipe', "a\nb, c"]
        save("rows.csv", 'code,t\nB,"a\nb, c"\n')
        assert "--quoted" in refusal("rows.csv")
        assert predicted("rows.csv --quoted")["t"].to_list() == ["a\nb, c"]

    def test_a_surplus_cell_is_seen_where_its_column_is_not_read(self):
        save("rows.csv", "code,v,t\nA,1,a\nA,1,234,b\n")
        assert "Line 3" in refusal("rows.csv --as totals --values v")

    def test_a_file_that_is_cut_within_a_row(self):
        assert "cut short" in refusal(save("rows.csv", CLEAN[:-12]))

    @pytest.mark.parametrize(
        ("name", "separator", "mark"), [("a.csv", ",", ";"), ("a.tsv", "\t", ",")]
    )
    def test_the_separator_is_the_one_of_the_header(self, name, separator, mark):
        save(name, f"code{separator}t\n" + f"A{separator}{mark.join('abcde')}\n" * 30)
        assert predicted(name).row(0) == ("A", mark.join("abcde"), "x")

    @pytest.mark.parametrize("width", [900, 5000])
    def test_wide_files(self, width):
        rows = pl.DataFrame({"code": ["A"] * 20, **{f"v{n}": "012" for n in range(width)}})
        assert predicted(save("rows.csv", rows.write_csv() + "\n")).drop("g_new_c2c").equals(rows)


class TestSeveralFiles:
    def test_one_decimal_mark_serves_all(self):
        save("r1.tsv", "code\tu\nB\t1.250,5\nB\t2.000\n")
        save("r2.tsv", "U\tCode\n1.250\tB\n900\tB\n")
        assert predicted("r?.tsv", "lda.c2c")["u"].to_list() == [1250.5, 2000, 1250, 900]
        run("apply lda.c2c r?.tsv --as predict -o done_*.parquet")
        assert pl.read_parquet("done_r2.parquet")["u"].to_list() == [1250, 900]

    @pytest.mark.parametrize(("cell", "message"), [("1.250", "--decimal"), ("1.25", "one way")])
    def test_files_that_disagree_on_the_mark(self, cell, message):
        save("r1.csv", f"code,u\nB,{cell}\n")
        save("r2.csv", "code;u\nB;1,5\n")
        assert message in refusal("r?.csv", "lda.c2c")

    @pytest.mark.parametrize(
        ("first", "second", "expected"),
        [
            ([2**53], [1.5], [2**53, 1.5]),
            ([2**53 + 1], [1.0], None),
            (pl.Series([2**64 - 1], dtype=pl.UInt64), [-1], [2**64 - 1, -1]),
            (pl.Series([1.11], dtype=pl.Float32), [1.11], [1.11, 1.11]),
            ([None], ["b"], [None, "b"]),
            ([1], ["1"], None),
            ([[]], [["b"]], [[], ["b"]]),
            (
                pl.Series(["a"], dtype=pl.Enum(["a", "b"])),
                pl.Series(["c"]).cast(pl.Enum(["c"])),
                ["a", "c"],
            ),
            (
                [dt.datetime(2008, 1, 1, 5)],
                [dt.date(2009, 1, 1)],
                [dt.datetime(2008, 1, 1, 5), dt.datetime(2009, 1, 1)],
            ),
            (
                pl.Series([dt.datetime(2008, 1, 1)]).dt.cast_time_unit("ns"),
                [dt.date(9999, 12, 31)],
                None,
            ),
            ([dt.datetime(2008, 1, 1, tzinfo=dt.UTC)], [dt.datetime(2008, 1, 1)], None),
        ],
    )
    def test_types_unify_without_loss_or_not_at_all(self, first, second, expected):
        for number, values in enumerate((first, second)):
            pl.DataFrame({"code": ["B"], "v": values}).write_parquet(f"r{number}.parquet")
        if expected is None:
            assert "'r0.parquet', 'r1.parquet' differ in the column 'v'" in refusal("r?.parquet")
        else:
            assert predicted("r?.parquet")["v"].to_list() == expected

    def test_stata_floats_beside_doubles(self):
        for name, kind in (("w1", np.float32), ("w2", np.float64)):
            pd.DataFrame({"code": kind([1.11])}).to_stata(f"{name}.dta", write_index=False)
        assert predicted("w?.dta", model_of("01.11"))["g_new_c2c"].to_list() == ["to 01.11"] * 2

    @pytest.mark.parametrize("pattern", ["rows", "rows/**/*.csv", "rows/**", "rows/*/*/*"])
    def test_partitions_are_columns(self, pattern):
        save("rows/_SUCCESS", "")
        save("rows/.checkpoints/copy.csv", "code,id\nA,1\n")
        save("rows/year=2007/area=01/.part.csv.crc", "")
        save("rows/year=2007/area=01/part.csv", "code,id\nA,1\n")
        save("rows/year=2008/area=a%2Fb/part.csv", "code,id\nB,2\n")
        save("rows/year=__HIVE_DEFAULT_PARTITION__/area=2/part.csv", "code,id\nB,3\n")
        rows = predicted(pattern).select("id", "year", "area").rows()
        assert rows == [("1", 2007, "01"), ("2", 2008, "a/b"), ("3", None, "2")]

    def test_a_partition_may_be_the_period_or_stand_in_the_files_too(self):
        save("rows/year=2008/a.csv", "code\nA\n")
        save("rows/year=2010/a.csv", "code\nx\n")
        assert run("harmonize rows --crosswalk 2010=key.csv").stdout.count("\n") == 4
        rows = pl.DataFrame({"year": [1, 2], "code": "A"})
        rows.write_parquet("lake", partition_by="year")
        assert predicted("lake").drop("g_new_c2c").equals(rows)
        save("rows/a.csv", "code\nx\n")
        assert "partitioned by different columns" in refusal("rows")

    def test_click_does_not_expand_globs_on_windows(self):
        save("in_jan.csv", "code\nA\n")
        save("coded_in_dec.csv", "kept")
        windows = "click.core.os = types.SimpleNamespace(**{**vars(os), 'name': 'nt'})"
        code = f"import os, types, click; {windows}; from c2c_fast.cli import main; main()"
        line = ["apply", "freq.c2c", "in_*.csv", "-o", "coded_*.csv"]
        subprocess.run([sys.executable, "-c", code, *line], check=True, capture_output=True)
        assert Path("coded_in_dec.csv").read_text() == "kept"
        assert Path("coded_in_jan.csv").exists()


class TestStatisticalFormats:
    @pytest.mark.parametrize(
        ("unit", "when"),
        [
            ("ty", "2008-01-01"),
            ("th", "2008-07-01"),
            ("tq", "1959-10-01"),
            ("tm", "2008-05-01"),
            ("tw", "2008-01-15"),
            ("td", "1948-02-29"),
            ("tc", "2008-02-03 04:05:06"),
        ],
    )
    def test_stata_periods(self, unit, when):
        rows = pd.DataFrame({"code": "A", "t": pd.to_datetime([when, None])})
        rows.to_stata("rows.dta", write_index=False, convert_dates={"t": unit})
        first, missing = predicted("rows.dta")["t"]
        assert (str(first), missing) == (when, None)

    def test_a_year_names_a_revision_among_stata_years(self):
        rows = pd.DataFrame({"code": ["A", "x"], "year": pd.to_datetime(["2008", "2010"])})
        rows.to_stata("rows.dta", write_index=False, convert_dates={"year": "ty"})
        assert run("harmonize rows.dta --crosswalk 2010=key.csv").stdout.count("\n") == 4

    @pytest.mark.parametrize("ending", ["sav", "xpt"])
    def test_durations_do_not_wrap(self, ending):
        write = pyreadstat.write_sav if ending == "sav" else pyreadstat.write_xport
        rows = pl.DataFrame({"code": ["A"], "t": [38.5 * 3600]})
        write(rows, f"rows.{ending}", variable_format={"t": "TIME8"})
        assert predicted(f"rows.{ending}")["t"].to_list() == [38.5 * 3600]

    def test_a_stated_encoding_outranks_the_option(self):
        rows = pd.DataFrame({"code": ["A"], "t": ["Peña"]})
        rows.to_stata("new.dta", version=118, write_index=False)
        pyreadstat.write_sav(rows, "new.sav")
        assert predicted("new.* --encoding cp1250")["t"].to_list() == ["Peña"] * 2
        for version in (114, 117):
            rows.to_stata("old.dta", version=version, write_index=False)
            assert predicted("old.dta --encoding cp1250")["t"].to_list() == ["Peńa"]

    def test_accents_in_old_stata_files(self):
        rows = pd.DataFrame({"code": "A", "t": ["Région 1", "Région 2"]})
        rows.to_stata("rows.dta", version=117, write_index=False)
        assert predicted("rows.dta")["t"].to_list() == ["Région 1", "Région 2"]

    @pytest.mark.parametrize("ending", ["dta", "sav", "zsav", "xpt"])
    def test_stored_values_in_any_number_of_chunks(self, ending, monkeypatch):
        monkeypatch.setattr("c2c_fast.io.typed._CELLS_PER_CHUNK", 8)
        days = [dt.date(2008, 2, 29), dt.date(1950, 1, 1), None, None]
        rows = pl.DataFrame(
            {
                "code": [110, 110, 120, 120],
                "v": [0.123456789, None, -1, 2],
                "t": list("aébc"),
                "d": days,
            }
        )
        labels = {"variable_value_labels": {"code": {110: "Farmers"}}}
        if ending == "xpt":
            pyreadstat.write_xport(rows, "rows.xpt")
        elif ending == "dta":
            pyreadstat.write_dta(rows, "rows.dta", **labels, variable_format={"v": "%3.1f"})
        else:
            pyreadstat.write_sav(rows, f"rows.{ending}", compress=ending == "zsav", **labels)
        read = predicted(f"rows.{ending}", model_of("0110", "0120"))
        assert read.drop("g_new_c2c").rows() == rows.rows()
        assert read["g_new_c2c"].to_list() == ["to 0110"] * 2 + ["to 0120"] * 2
        whole = Path(f"rows.{ending}").read_bytes()
        Path(f"cut.{ending}").write_bytes(
            whole[: whole.index(b"</data>") - 9 if ending == "dta" else -30]
        )
        assert f"Could not read 'cut.{ending}'" in refusal(f"cut.{ending}", "codes.c2c")


@pytest.mark.parametrize("ending", SHEETS)
class TestSpreadsheets:
    def test_a_sheet_gives_what_the_clean_file_does(self, ending):
        cells = pl.read_csv(CLEAN.encode(), schema_overrides={"id": pl.String})
        rows = [["Survey"], [], *([None, *row] for row in (cells.columns, *cells.rows()))]
        write_sheets(Path(f"rows.{ending}"), notes=[["Read me"]], rows=rows)
        clean = run(f"apply lda.c2c {save('clean.csv', CLEAN)}").stdout
        assert run(f"apply lda.c2c rows.{ending}").stdout == clean

    def test_codes_as_shown_and_numbers_as_stored(self, ending):
        rows = [
            ["code", "v", "zip"],
            [Formatted(110, "0000", "0110"), Formatted(0.123456789012345, "0.0", "0.1"), 1],
            [Formatted(1.1, "00.00", "01.10"), 3.2e-10, Formatted(501, "00000", "00501")],
            [Formatted(111011, r"00\-0000", "11-1011"), Formatted(0.5, "0%", "50%")],
            [Merged("A", 2), Formatted(1234, "#,##0", "1,234")],
            [None, Formatted(dt.date(2008, 2, 3), "d-mmm", "3-Feb")],
            [Formatted(1.15, "0.0", "1.2"), ERROR],
        ]
        write_sheets(Path(f"rows.{ending}"), rows=rows)
        model = model_of("0110", "110", "01.10", "01.1", "11-1011", "A", "1.15", "1.2")
        read = predicted(f"rows.{ending}", model)
        assert read.drop("g_new_c2c").rows() == [
            ("0110", "0.123456789012345", "1"),
            ("01.10", "3.2e-10", "00501"),
            ("11-1011", "0.5", None),
            ("A", "1234", None),
            ("A", "2008-02-03", None),
            ("1.15", "#N/A", None),
        ]
        assert (read["g_new_c2c"] == "to " + read["code"]).all()

    def test_plain_numbers_match_by_value(self, ending):
        write_sheets(Path(f"rows.{ending}"), rows=[["code"], [1.1], ["A"]])
        read = predicted(f"rows.{ending}", model_of("01.10", "A"))
        assert read.rows() == [("1.1", "to 01.10"), ("A", "to A")]
        assert "fits more than one code" in refusal(f"rows.{ending}", model_of("1.1", "1.10", "A"))

    @pytest.mark.parametrize("cell", [ERROR, Formatted(dt.date(2021, 11, 1), "mmm-yy", "Nov-21")])
    def test_an_error_or_a_date_is_no_code(self, ending, cell):
        write_sheets(Path(f"rows.{ending}"), rows=[["code"], ["A"], [cell]])
        assert "Row 3" in refusal(f"rows.{ending}")

    def test_a_stored_number_has_no_decimal_mark(self, ending):
        write_sheets(Path(f"rows.{ending}"), rows=[["code", "u"], ["B", 1.234], ["B", "2,5"]])
        assert predicted(f"rows.{ending}", "lda.c2c")["u"].to_list() == [1.234, 2.5]


def test_the_reader_of_binary_workbooks():
    # Nothing writes xlsb, but its library tells formats by their content.
    write_sheets(Path("rows.xlsx"), rows=[["code", "v"], [Merged("A", 2), 1.5], [None, ERROR]])
    shutil.copy("rows.xlsx", "rows.xlsb")
    assert predicted("rows.xlsb").rows() == [("A", "1.5", "x"), ("A", "#N/A", "x")]


def test_a_value_merged_across_columns_counts_once():
    with xlsxwriter.Workbook("rows.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["code", "w", "x"])
        sheet.write("A2", "A")
        sheet.merge_range("B2:C2", 500)
    assert predicted("rows.xlsx").row(0) == ("A", "500", None, "x")


def test_a_far_cell_takes_no_memory():
    with xlsxwriter.Workbook("rows.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["code", "A"])
        book.add_worksheet().write("XFD100000", "x")
    predicted("rows.xlsx")
    tracemalloc.start()
    assert predicted("rows.xlsx").height == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize("footer", ["1,Total,9000", "Total,,9000"])
def test_a_total_is_named_and_changes_no_other_row(footer):
    save("key.csv", "old,new\nA,x\nA,y\nB,y\n")
    save("train.csv", "code,w\n" + "x,1\n" * 9 + "y,1\n" * 21)
    rows = "id,code,w\n" + "1,A,300\n" * 10 + "1,B,300\n" * 20
    line = (
        "recode rows.csv --train train.csv --crosswalk key.csv --weight w --methods auto,balanced"
    )
    save("rows.csv", rows)
    clean = run(line).stdout
    save("rows.csv", f"{rows}{footer}\n")
    result = run(line)
    assert result.stdout.startswith(clean)
    assert "('Total') with a label that looks like a total" in result.stderr


@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_text_that_a_spreadsheet_would_run_stays_text(ending):
    running = ["=1+1", "@SUM(A1)", "+cmd|x", "-f(2)", "-a\n!b"]
    plain = ["-5", "+44 20", "- note", "a=b", None]
    cells = pl.Series(running + plain)
    rows = pl.DataFrame({"code": "B", "=t": cells, "c": cells.cast(pl.Categorical), "n": -1})
    rows.with_columns(tags=pl.concat_list("=t")).write_parquet("rows.parquet")

    def written(options=""):
        printed = run(f"apply freq.c2c rows.parquet -o out.{ending} --json {options}").stdout
        table = pl.read_csv(f"out.{ending}", separator="," if ending == "csv" else "\t")
        return table, json.loads(printed)["escaped"]

    table, n_escaped = written()
    assert table["'=t"].to_list() == table["c"].to_list() == [f"'{t}" for t in running] + plain
    assert (table["tags"][0], table["n"][0], n_escaped) == ("'=1+1", -1, 16)
    table, n_escaped = written("--exact-text")
    assert (table["=t"].to_list(), n_escaped) == (running + plain, 0)
    assert predicted("rows.parquet")["=t"].to_list() == running + plain
    assert "B,'=1+1" in run("apply freq.c2c rows.parquet").stdout

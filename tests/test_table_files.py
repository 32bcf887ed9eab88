"""Waves as they come, and files for colleagues."""

import datetime
from pathlib import Path

import openpyxl
import polars as pl
import pyreadstat
import pytest
from commands import attempt, run
from polars.testing import assert_frame_equal

import c2c_fast as c2c

AWKWARD = pl.DataFrame(
    {
        "code": ["007", "1.10", "1.1"],
        "text": ["=1+1", "{=SUM(A1)}", "<r><t>x</t></r>"],
        "link": ["http://localhost/x", "Région", "a\tb"],
        "big": [2**62 + 1, 1, 2],
        "n": [1, None, 3],
        "x": [1.5, None, -2.25],
        "day": [datetime.date(2020, 1, 31), None, datetime.date(1999, 1, 1)],
    }
)
SOC = "--crosswalk 2010=us_soc2000:us_soc2010 --crosswalk 2018=us_soc2010:us_soc2018"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_workbook_has_text_as_text():
    c2c.write_table(AWKWARD.lazy(), "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [[cell.data_type for cell in row[:4]] for row in sheet] == [["s"] * 4] * 4
    found = pl.DataFrame(list(sheet.values)[1:], AWKWARD.columns, orient="row")
    assert_frame_equal(found.cast({"day": pl.Date}), AWKWARD.cast({"big": pl.String}))


def test_a_stata_file_reads_back():
    c2c.write_table(AWKWARD, "out.dta")
    assert_frame_equal(c2c.read_table("out.dta"), AWKWARD.cast({"big": pl.String, "n": pl.Int32}))


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_cells_become_numbers_only_if_nothing_is_lost(name):
    cells = {
        "padded": ["01.11", "11.11"],
        "twins": ["1.1", "1.10"],
        "long": ["1" * 20, "2"],
        "stray": ["1", "X"],
        "kept": ["1", "2"],
        "whole": ["1", "NA"],
        "amount": ["1.5", "2.50"],
        "flag": ["true", "false"],
    }
    c2c.write_table(cells, name)
    expected = cells | {"whole": [1, None], "amount": [1.5, 2.5], "flag": [True, False]}
    assert c2c.read_table(name, text="kept").to_dict(as_series=False) == expected


@pytest.mark.parametrize(
    ("table", "name", "message"),
    [
        (pl.select(a=pl.zeros(1_048_576)).lazy(), "out.xlsx", "can hold 1,048,575 rows"),
        ({"a": ["x" * 40_000]}, "out.xlsx", "over 32,767 characters"),
        ({"a": ["é" * 1100]}, "out.dta", "over 2,045 bytes"),
        ({"a b": [1]}, "out.dta", "'a b'"),
        ({"a": [{"b": 1}]}, "out.dta", "cannot hold"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_the_old_file_stays(table, name, message):
    Path(name).write_text("old")
    with pytest.raises(c2c.InputError, match=message):
        c2c.write_table(table, name)
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_too_many_candidates_for_excel_are_refused_before_the_fit():
    pl.DataFrame({"old": "A", "new": range(2000)}).write_csv("key.csv")
    pl.DataFrame({"code": ["A"] * 1000}).write_csv("rows.csv")
    Path("train.csv").write_text("code\nnot in the crosswalk\n")
    result = attempt("recode rows.csv --train train.csv --crosswalk key.csv -o out.xlsx")
    assert "and not 2,000,000" in result.output


def write_waves():
    waves = c2c.datasets.soc_waves(1500)
    for year, wave in waves.items():
        labels = {"female": {0: "Man", 1: "Woman"}}
        pyreadstat.write_dta(
            wave, f"{year}.dta", column_labels={"wage": "Pay"}, variable_value_labels=labels
        )
    return waves


def test_one_command_takes_three_stata_waves_to_a_series_and_a_plot():
    waves = write_waves()
    line = f"harmonize 2008=2008.dta 2015=2015.dta 2022=2022.dta {SOC} --weight weight"
    run(f"{line} --code occ00,occ10,occ18 --as estimate --values wage -o s.xlsx --plot s.svg")
    crosswalks = {
        2010: c2c.Crosswalk.official("us_soc2000", "us_soc2010"),
        2018: c2c.Crosswalk.official("us_soc2010", "us_soc2018"),
    }
    options = {"crosswalks": crosswalks, "weight": "weight", "how": "estimate", "values": "wage"}
    code = {2008: "occ00", 2015: "occ10", 2022: "occ18"}
    expected = c2c.harmonize(waves, code, **options)
    assert_frame_equal(c2c.read_table("s.xlsx"), expected, check_dtypes=False)
    files = {year: f"{year}.dta" for year in waves}
    assert_frame_equal(c2c.harmonize(files, list(code.values()), **options), expected)
    assert c2c.breaks(expected)["title_c2c"][0][:10] in Path("s.svg").read_text()

    run(f"{line} --code 2008=occ00,2015=occ10,2022=occ18 --as predict -o rows.dta")
    rows, facts = pyreadstat.read_dta("rows.dta", output_format="polars")
    assert facts.variable_value_labels == {"female": {0: "Man", 1: "Woman"}}
    assert facts.column_names_to_labels["wage"] == "Pay"
    assert rows["code"].to_list() == [own for year in waves for own in waves[year][code[year]]]
    assert (rows["title_c2c"] != "").all()


def test_labels_that_differ_between_files_are_left_out():
    for name, labels in {"a.dta": {1: "Man", 9: "Unknown"}, "b.dta": {1: "Woman"}}.items():
        pyreadstat.write_dta(
            pl.DataFrame({"sex": [1]}), name, variable_value_labels={"sex": labels}
        )
    with pytest.warns(c2c.C2CWarning, match="'sex' differently"):
        c2c.write_table({"sex": [1, 9]}, "c.dta", labels=["a.dta", "b.dta"])
    assert pyreadstat.read_dta("c.dta")[1].variable_value_labels == {"sex": {9: "Unknown"}}


class TestWaves:
    CROSSWALKS = {2: c2c.Crosswalk({"old": ["0110", "1200"], "new": ["0111", "1201"]})}
    WAVES = {
        2: pl.LazyFrame({"isco": ["0111", "1201"], "id": ["a", "b"], "u": [0.5, 1.5], "v": [1, 2]}),
        1: pl.LazyFrame({"occ": [110, 1200], "id": [7, 8], "u": [1, 2], "year": [1, 1]}),
    }

    def test_columns_and_types_may_differ(self):
        options = {"crosswalks": self.CROSSWALKS, "how": "predict", "features": ["u", "v"]}
        result = c2c.harmonize(self.WAVES, ["occ", "isco"], **options).collect()
        assert result.select("year", "code", "id", "v", "g_new_c2c").rows() == [
            (1, "0110", "7", None, "0111"),
            (1, "1200", "8", None, "1201"),
            (2, "0111", "a", 1, "0111"),
            (2, "1201", "b", 2, "1201"),
        ]

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"code": "occ"}, "wave of 2"),
            ({"code": {1: "occ"}}, "no column for the period 2"),
            ({"code": ["occ", "isco", "id"]}, "several of the columns"),
            ({"features": "id"}, "differ in the column 'id'"),
            ({"time": "u"}, "in its column 'u'"),
        ],
    )
    def test_what_is_unclear_is_refused(self, options, message):
        with pytest.raises(c2c.InputError, match=message):
            c2c.harmonize(
                self.WAVES, **{"code": ["occ", "isco"], "crosswalks": self.CROSSWALKS, **options}
            )


def test_headings_lose_their_stray_spaces():
    Path("t.csv").write_text("code , age\n01, 3\n")
    assert c2c.read_table("t.csv").to_dicts() == [{"code": "01", "age": 3}]


def test_a_text_wave_beside_a_stata_wave_gives_the_same_in_python_and_on_the_command_line():
    Path("key.csv").write_text("old,new\n0010,0011\n4700,4701\n")
    Path("a.csv").write_text("OCC,SEX,WAGE,pid\n10,1.0,5,7\n4700,2.0,6,8\n")
    Path("c.csv").write_text("occ,sex,wage\n11,1,5\n4701,2,6\n")
    later = pl.DataFrame({"occ": ["0011", "4701"], "sex": [1, 2], "wage": [7, 8], "pid": [7, 8]})
    pyreadstat.write_dta(later, "b.dta", variable_value_labels={"sex": {1: "Man"}})
    line = "harmonize 1=a.csv 2=b.dta 3=c.csv --code occ --crosswalk 2=key.csv"
    run(f"{line} --as totals --by sex --values wage -o out.parquet")
    options = {"crosswalks": {2: c2c.Crosswalk.read("key.csv")}, "by": "sex", "values": "wage"}
    totals = c2c.harmonize({1: "a.csv", 2: "b.dta", 3: "c.csv"}, "occ", how="totals", **options)
    assert_frame_equal(pl.read_parquet("out.parquet"), totals)
    assert totals.select("sex", "g_new_c2c").rows() == [(1, "0011"), (2, "4701")] * 3
    assert totals["wage"].to_list() == [5, 6, 7, 8, 5, 6]
    run(f"{line} --by sex --as totals -o out.dta")
    assert pyreadstat.read_dta("out.dta")[1].variable_value_labels == {"sex": {1: "Man"}}

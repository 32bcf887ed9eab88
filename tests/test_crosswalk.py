import polars as pl
import pytest
import xlsxwriter

import c2c_fast as c2c

LINKS = [("0110", "01.10"), ("0110", "01.11"), ("0120", "01.11")]


def read_text(tmp_path, text, name="key.csv", encoding="utf-8", **options):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return c2c.Crosswalk.read(tmp_path / name, **options).pairs.rows()


def write_sheets(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return path


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ({"new": ["x"], "old": ["A"]}, {}),
        ({"isco88": ["A"], "isco08": ["x"]}, {}),
        ({"a": ["x"], "b": [0], "c": [" A "]}, {"old": "c", "new": 0}),
    ],
)
def test_columns_by_name_or_position(table, options):
    assert c2c.Crosswalk(table, **options).pairs.rows() == [("A", "x")]


def test_a_repeated_link_counts_once_unless_its_shares_differ():
    table = pl.DataFrame({"old": list("AAA"), "new": list("xxy"), "n": [1, 2, 3]})
    assert c2c.Crosswalk(table).groups().rows() == [("A", ["x", "y"], 2)]
    assert c2c.Crosswalk(table).check().repeated.rows() == [("A", "x", 2)]
    with pytest.raises(c2c.InputError, match="two different shares for the link 'A -> x'"):
        c2c.Crosswalk(table, share="n")


def test_check_describes_the_structure():
    found = c2c.Crosswalk(
        {"old": [*"ABBCDEEF", "G", None], "new": [*"abcddefe", None, "z"]}
    ).check()
    assert found.clusters["kind"].to_list() == ["one-to-one", "split", "merge", "many-to-many"]
    assert found.no_counterpart.rows() == [("old", "G"), ("new", "z")]


def test_check_measures_coverage_by_cause():
    crosswalk = c2c.Crosswalk({"old": ["11-1011", "11-1021"], "new": ["11-1011", "12-1022"]})
    rows = pl.LazyFrame({"occ": ["11-1011", "12-1022", "111021", "11", None], "w": [6, 1, 1, 1, 1]})
    found = crosswalk.check(rows, "occ", weight="w")
    assert dict(found.coverage.select("status", "weight_share").rows()) == pytest.approx(
        {"matched": 0.6, "other_side": 0.1, "punctuation": 0.1, "coarser": 0.1, "missing": 0.1}
    )
    assert "1 code) with a code that fits only the other side" in str(found)


def test_coarsen_adds_shares():
    crosswalk = c2c.Crosswalk(
        {"old": ["111", "112", "121"], "new": ["2.11", "2.12", "3.11"], "n": [1, 2, 4]}, share="n"
    )
    assert crosswalk.coarsen(2).pairs.rows() == [("11", "2.1", 3), ("12", "3.1", 4)]
    assert crosswalk.coarsen((1, None)).groups()["k"].to_list() == [3]


def test_then_multiplies_shares_and_keeps_dead_ends():
    first = c2c.Crosswalk({"old": list("AAB"), "new": list("xyz"), "n": [0.75, 0.25, 1]}, share="n")
    later = c2c.Crosswalk({"old": list("xxy"), "new": list("PQQ"), "n": [2, 2, 9]}, share="n")
    with pytest.warns(c2c.C2CWarning, match="does not continue 'z'"):
        both = first.then(later)
    assert both.pairs.rows() == [("A", "P", 0.375), ("A", "Q", 0.625), ("B", None, 1)]
    assert both.check().no_counterpart.rows() == [("old", "B")]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("old,new\n0110,01.10\n0110,01.11\n0120,01.11\n", {}),
        ("\ufeffNew ; OLD\r\n01.10;0110\r\n\r\n01.11; 0110\r\n01.11;0120\r\n", {}),
        ("isco88\tisco08\n0110\t01.10\n0110\t01.11\n0120\t01.11\n", {}),
        (
            "Key, 2010 edition\n\nfrom,to\n0110,01.10\n0110,01.11\n0120,01.11\nSource: an office\n",
            {"old": "From", "new": "to"},
        ),
        ("Key of 2010\n\nfrom,to\n0110,01.10\n0110,01.11\n0120,01.11\n\nLegend\n", {}),
        (
            "0110  01.10   100\n0110  01.11   100\n0120  01.11   000\n",
            {"name": "key.txt", "old": 0, "new": 1},
        ),
        ("old,new\n0110p,01.10\n0110p,01.11 *\n0120,01.11p\n", {"strip": ["p", "*"]}),
        ("old,new\n0110,01.10\n,01.11\n0120,01.11\n", {"blank": "fill"}),
        (
            "old,new,title\n0110,01.10,Café\n0110,01.11,Maté\n0120,01.11,Crème brûlée\n",
            {"encoding": "cp1252"},
        ),
        ("old,new\n0110,01.10\n0110,01.11\n0120,01.11\n", {"encoding": "utf-16"}),
    ],
)
def test_text_files_as_published(tmp_path, text, options):
    assert read_text(tmp_path, text, **options) == LINKS


def test_an_empty_old_code_needs_a_decision(tmp_path):
    text = "old,new\nA,x\n,y\nB,NoDx\n"
    with pytest.raises(c2c.InputError, match=r"row 3.*blank='fill'.*blank='none'"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, blank="none", missing_codes="NoDx") == [
        ("A", "x"),
        ("B", None),
        (None, "y"),
    ]


def test_codes_that_are_words_are_not_taken_for_notes(tmp_path):
    text = "before,after\nKids and toys,Kids\nHome,Home and garden\nOld stock,\n"
    assert read_text(tmp_path, text) == [
        ("Home", "Home and garden"),
        ("Kids and toys", "Kids"),
        ("Old stock", None),
    ]


def test_shares_with_decimal_commas_and_percents(tmp_path):
    rows = read_text(tmp_path, "old;new;rate\nA;x;0,25\nA;y;75 %\nB;z;\n", share="rate")
    assert [share for *_, share in rows] == [0.25, 0.75, 1]


def test_a_workbook_with_titles_twin_headings_and_a_legend(tmp_path):
    table = [
        ["Table 1"],
        [],
        ["Code\nno.", "Title", "Code no."],
        *([o, "Farmers", n] for o, n in LINKS),
        [],
        [None, None, "Legend"],
    ]
    path = write_sheets(tmp_path / "key.xlsx", guide=[["How to read"]], key=table)
    assert c2c.Crosswalk.read(path, "code no.", "code no.").pairs.rows() == LINKS
    with pytest.raises(c2c.InputError, match=r"no column 'Titel'.*Did you mean 'Title'"):
        c2c.Crosswalk.read(path, "Code no.", "Titel")


def test_sheets_that_disagree_need_a_choice(tmp_path):
    path = write_sheets(
        tmp_path / "key.xlsx", a=[["old", "new"], [110, 1.5]], b=[["old", "new"], *LINKS]
    )
    with pytest.raises(c2c.InputError, match=r"'a', 'b'.*sheet"):
        c2c.Crosswalk.read(path)
    assert c2c.Crosswalk.read(path, sheet="a").pairs.rows() == [("110", "1.5")]
    assert c2c.Crosswalk.read(path, sheet=1).pairs.rows() == LINKS


def test_stata(tmp_path):
    pl.DataFrame({"a": ["0110", "0110"], "b": [111011] * 2}).to_pandas().to_stata(
        tmp_path / "key.dta", write_index=False
    )
    assert c2c.Crosswalk.read(tmp_path / "key.dta").pairs.rows() == [("0110", "111011")]


@pytest.mark.parametrize("name", ["key.xlsx", "key.parquet", "key.csv", "key.pdf"])
def test_an_unreadable_file_is_named(tmp_path, name):
    with pytest.raises(c2c.InputError, match=name):
        read_text(tmp_path, "", name)


@pytest.mark.parametrize(
    ("text", "n_links"),
    [
        ("110,110\n1110,1111\n1110,1112\n1120,1120\n1130,1113\n", 5),
        ("2008,2010\n1110,1111\n1110,1112\n", 2),
        ("v1,v2\n11,111\n11,112\n", 2),
        ("old,new,n\n11,111,1\n11,112,2\nTotal,,3\nSource: an office, 2020\n", 2),
    ],
)
def test_only_headers_and_footers_are_dropped(tmp_path, text, n_links):
    assert len(read_text(tmp_path, text, old=0, new=1)) == n_links


def test_a_first_row_of_words_needs_a_decision(tmp_path):
    text = "Mining,Coal\nFarming,Crops\nFarming,Animals\n"
    with pytest.raises(c2c.InputError, match="header=False"):
        read_text(tmp_path, text, old=0, new=1)
    assert len(read_text(tmp_path, text, old=0, new=1, header=False)) == 3


@pytest.mark.parametrize(
    "text",
    ['old,new,title\n11,111,"Pipes\n12,121,b\n', "title,old,new\na,11,111\nCooks, chefs,12,121\n"],
)
def test_broken_quoting_is_refused(tmp_path, text):
    with pytest.raises(c2c.InputError, match=r"(?i)quote"):
        read_text(tmp_path, text, separator=",")

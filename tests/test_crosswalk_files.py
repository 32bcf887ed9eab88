"""Publishers' files give the right links, or an error that names the cause."""

import json

import pandas as pd
import polars as pl
import pytest
from commands import run
from workbooks import ERROR, Formatted, Merged, write_sheets

import c2c_fast as c2c

LINKS = [("0110", "01.10"), ("0110", "01.11"), ("0120", "01.11")]


def read_text(tmp_path, text, name="key.csv", encoding="utf-8", **options):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return c2c.Crosswalk.read(tmp_path / name, **options).pairs.rows()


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
        ("2008,2010\n11,111\n11,112\n", 2),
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


DIGITS = "11,21\n12,22\n13,23\n"
DIGIT_LINKS = [("11", "21"), ("12", "22"), ("13", "23")]


@pytest.mark.parametrize(
    "text",
    [
        f"old,new\nBlock,District code\n{DIGITS}",
        f"old,new\n2010 code,2018 code\n{DIGITS}",
        f"old,new\nisco88,isco08\n{DIGITS}",
        f"Key of 2010,revised\n\nblk,dist\nBlock,District\n{DIGITS}Total,Total\n",
        f"code,2018\n{DIGITS}",
        f"Table 1,Correspondence\nPublished,2020\n\nISCO-88,ISCO-08\n{DIGITS}",
        f"old,new\n2010,2018\n{DIGITS}(a),Excludes armed forces\nUpdated,2021-03-04\n",
        f"old,new\n(1),(2)\n{DIGITS}",
        f"ICD9,ICD10\n{DIGITS}1/ See the notes,\nCompiled by,the office\n",
        "from,to\n11,21\nMajor group 1,Some title\n12,22\nfrom,to\nFarm work,\n13,23\n",
        "Code 05,Title 05,Code 15,Title 15\n11,Farms,21,Crops\n12,Mines,22,Pits\n13,Mills,23,Saws",
        "V1,part,V2,rate\n11,ex,21,0.5\n12,,22,1\n13,ex,23,1\n",
        "old,new,title\n11,21,Mat\xe9\n12,22,b\n13,23,c\n",
        f"old,new\n{DIGITS}".replace("\n", "\r\r\n"),
    ],
)
def test_layouts_that_need_no_option(tmp_path, text):
    (tmp_path / "key.csv").write_bytes(text.encode("cp1252"))
    assert c2c.Crosswalk.read(tmp_path / "key.csv").pairs.rows() == DIGIT_LINKS


@pytest.mark.parametrize(
    "header", ["", "old,new\n", "NUTS 2016,NUTS 2021\n", "nuts2016,nuts2021\n"]
)
@pytest.mark.parametrize(
    "codes", ["DEA1 DEB1 DED2 DE11 DE12 DE13 DE14", "DE DE1 DE11 DE12", "A 01 011 0111", "USA CAN"]
)
def test_no_link_is_taken_for_a_header(tmp_path, header, codes):
    text = header + "".join(f"{code},{code}\n" for code in codes.split())
    assert read_text(tmp_path, text) == [(code, code) for code in sorted(codes.split())]


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("row", ["part of 14,29", "part of 14,part of 29", "14 (part),29"])
def test_a_worded_link_is_never_dropped(tmp_path, place, row):
    lines = DIGITS.splitlines()
    text = "\n".join(["old,new", *lines[:place], row, *lines[place:]])
    with pytest.raises(c2c.InputError, match=r"words beside its codes.*`strip`"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, strip=["part of ", "(part)"]) == [*DIGIT_LINKS, ("14", "29")]


def test_a_code_that_is_a_word_stays(tmp_path):
    assert ("Other", "Other") in read_text(tmp_path, f"old,new\n{DIGITS}Other,Other\n")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("soc,census,soc18\n11,21,31\n12,22,32\n", {}, "'soc', 'census', 'soc18'. Name them"),
        (",501,502,503\n11,0.25,0.75,0\n12,0,0.5,0.5\n13,1,0,0\n", {}, "matrix"),
        (",501,502\n11,25,75\n12,40,60\n", {}, "matrix"),
        ("from,a,b\n11,0.25,0.75\n12,0,1\n", {"old": 0, "new": 1}, "look like rates"),
        ("V2,V1,\n101,,101\n102,ex,102\n103,ex,102\n", {"old": "V1", "new": "V2"}, "'ex'.*marks"),
        *(
            (f'old,new\n11,21\n12,"{cell}"\n', {}, "looks like a list.*code_separator")
            for cell in ("22, 23", "22;23", "22/23", "22 23", "22\n23", "22 and 23")
        ),
        ('old,new,n\n11,21,1\n12,"22,23",1\n', {"share": "n", "code_separator": ","}, "one share"),
        (
            "OLD   NEW   PCT\n2100  3101  60\n      3102  40\n",
            {"name": "key.txt", "old": "old", "new": "new", "blank": "fill"},
            "Line 3.*an empty one cannot be placed",
        ),
        ("old t new\n11 Mining 21\n12 Farm work 22\n", {"name": "k.txt"}, "Line 3.*more than"),
        ("11 21 00\n   22 10\n", {"name": "k.txt", "old": 0, "new": 1}, "cannot be placed"),
        ("old,new\n11,21\nMining,\n,23\n12,24\n", {"blank": "fill"}, "looks like a heading"),
        ('old,new\n11,"21, 22 and 23"\n', {"code_separator": ","}, "'22 and 23' looks like a list"),
        ('old,new\n11,"21,22"\n12,"22,23"\n', {}, "looks like a list"),
        ("old,new\n11,21\n,*22\n", {}, "empty old code"),
        ("old,new\nA,Farming\n,Forestry and logging activities\n", {}, "empty old code"),
        ("2008,2010\n1110,1111\n1110,1112\n", {}, "could be a header or a link"),
        (f"old,new\n{DIGITS}Total,66\n", {}, "a link or a total"),
        (f"old,new\n{DIGITS}14,#N/A\n", {}, "Row 5.*'#N/A'"),
        (f"old,new\n{DIGITS}NA,24\n", {}, "empty old code"),
        ("old,new,n\n11,21,1\n12,2", {}, "cut short"),
        ("a,b,c\n1,2,3\n", {"old": ["a", "b"], "new": "c"}, "one column.*concat_str"),
        ('old\tnew\tt\n11\t21\t"\n12\t22\t"\n', {}, "Line 2.*quoted=False"),
    ],
)
def test_refusals(tmp_path, text, options, message):
    with pytest.raises(c2c.InputError, match=message):
        read_text(tmp_path, text, **options)


def test_codes_that_are_not_utf8_need_their_encoding(tmp_path):
    (path := tmp_path / "key.csv").write_bytes("old,new\nPeña,Coruña\n".encode("cp1252"))
    with pytest.raises(c2c.InputError, match=r"row 2.*encoding="):
        c2c.Crosswalk.read(path)
    assert c2c.Crosswalk.read(path, encoding="cp1252").pairs.rows() == [("Peña", "Coruña")]


def test_a_second_header_above_shares(tmp_path):
    text = "blk,dist,w\nBlock,District code,factor\n0101,7001,1\n"
    assert read_text(tmp_path, text, old="blk", new="dist", share="w") == [("0101", "7001", 1)]


def test_lists_in_cells_and_codes_that_only_look_so(tmp_path):
    text = 'old,new\n11,21\n12,"22, 23"\n'
    assert read_text(tmp_path, text, code_separator=",") == [*DIGIT_LINKS[:2], ("12", "23")]
    assert len(read_text(tmp_path, "old,new\n8000/3,0101 21\n8010/2,0101 29\n8020,0102\n")) == 3


def test_marks_within_a_list_and_codes_that_look_like_rates(tmp_path):
    text = 'old,new\n11,21\n12,"ex 22, ex 23"\n'
    assert read_text(tmp_path, text, code_separator=",", strip="ex")[1:] == [
        ("12", "22"),
        ("12", "23"),
    ]
    assert len(read_text(tmp_path, "old,new\n0.1,0.1\n0.2,0.3\n1.0,1.0\n")) == 3


def test_na_is_null_among_digits_and_a_code_among_letters(tmp_path):
    text = "old,new\n11,21\n12,NA\nNA,24\n"
    assert read_text(tmp_path, text, blank="none") == [("11", "21"), ("12", None), (None, "24")]
    assert ("NA", "NAM") in read_text(tmp_path, "old,new\nNA,NAM\nZA,ZAF\n")


def test_check_shows_what_was_read_and_left_out(tmp_path):
    rows = [
        ["Table 1"],
        ["A", "Title", "B"],
        ["11", "Farms", "21"],
        ["Mining, all"],
        ["12", "", "22"],
    ]
    path = write_sheets(tmp_path / "key.xlsx", links=[*rows, [None, "See the notes"]])
    crosswalk = c2c.Crosswalk.read(path)
    origin = "file 'key.xlsx', sheet 'links', old 'A', new 'B'"
    assert origin in repr(crosswalk)
    dropped = [(1, "Table 1"), (4, "Mining, all"), (6, "See the notes")]
    assert crosswalk.check().dropped.rows() == dropped
    printed = run(["check", str(path)]).stdout
    assert all(text in printed for text in (origin, "row 4: 'Mining, all'"))
    assert len(json.loads(run(["check", str(path), "--json"]).stdout)["dropped"]) == 3


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_cells_as_the_sheet_shows_them(tmp_path, ending):
    def read(*rows, **options):
        path = write_sheets(tmp_path / f"key.{ending}", key=[["old", "new", "n"], *rows])
        return c2c.Crosswalk.read(path, **options).pairs.rows()

    padded, decimal = Formatted(110, "0000", "0110"), Formatted(1.1, "00.00", "01.10")
    assert read([padded, decimal]) == [("0110", "01.10")]
    assert read(["11", Merged("100", 2)], ["12"]) == [("11", "100"), ("12", "100")]
    assert read([Merged("11", 2), "1"], [None, "2"]) == [("11", "1"), ("11", "2")]
    shares = read(["1", "2", 1.234], ["1", "3", "2,5"], share="n")
    assert [share for *_, share in shares] == [1.234, 2.5]
    with pytest.raises(c2c.InputError, match=r"Row 3.*#N/A"):
        read(["11", "110"], [ERROR, "130"], blank="fill")
    with pytest.raises(c2c.InputError, match=r"number 1.1 and the code '1.10'"):
        read([1.1, "21"], ["1.10", "22"])


def test_accents_in_an_old_stata_file(tmp_path):
    table = pd.DataFrame({"old": ["Région 1", "Région 2"], "new": ["Zürich", "Genève"]})
    table.to_stata(tmp_path / "key.dta", version=117, write_index=False)
    assert c2c.Crosswalk.read(tmp_path / "key.dta").pairs.rows() == list(map(tuple, table.values))

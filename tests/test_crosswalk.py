import polars as pl
import pytest

import c2c_fast as c2c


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


def test_a_table_in_memory_is_held_to_the_rules_of_a_file():
    titled = {"a": ["11", "12"], "t": ["Farm work"] * 2, "b": ["21", "NA"], "u": ["Crops"] * 2}
    assert c2c.Crosswalk(titled).pairs.rows() == [("11", "21"), ("12", None)]
    assert "old 'a', new 'b'" in repr(c2c.Crosswalk(titled))
    with pytest.raises(c2c.InputError, match="concat_str"):
        c2c.Crosswalk(titled, ["a", "t"], "b")
    listing = {"old": ["11"], "new": ["21; 22"]}
    with pytest.raises(c2c.InputError, match="looks like a list"):
        c2c.Crosswalk(listing)
    assert c2c.Crosswalk(listing, code_separator=";").pairs["new"].to_list() == ["21", "22"]


def test_ranges_and_wildcards_are_named():
    crosswalk = c2c.Crosswalk({"old": ["2210-2219", "23XX", "24*", "11-1011"], "new": list("ABCD")})
    misses = crosswalk.check({"code": ["2210", "2215", "2220", "2350", "2410", "12"]}).misses
    assert dict(misses.select("code", "cause").rows()) == {
        "12": "unknown",
        "2210": "range",
        "2215": "range",
        "2220": "unknown",
        "2350": "wildcard",
        "2410": "wildcard",
    }

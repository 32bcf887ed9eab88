"""The official tables, and the titles and origin that travel with a crosswalk."""

import numpy as np
import polars as pl
import pytest
from commands import run
from numpy.testing import assert_allclose

import c2c_fast as c2c
from c2c_fast.io.paths import data_folder

# Links, old codes and new codes, as counted in the publishers' tables.
COUNTS = {
    ("us_soc2000", "us_soc2010"): (860, 821, 840),
    ("us_soc2010", "us_soc2018"): (900, 840, 867),
    ("isco08", "us_soc2010"): (1125, 438, 840),
    ("esco", "isco08"): (3039, 3039, 426),
    ("census_occ1990", "census_occ2000"): (1669, 504, 509),
    ("census_occ2000", "census_occ2002"): (509, 509, 510),
    ("census_occ2002", "census_occ2010"): (559, 510, 540),
    ("census_occ2010", "census_occ2018"): (632, 540, 570),
    ("census_ind2007", "census_ind2012"): (270, 270, 270),
    ("census_ind2012", "census_ind2017"): (278, 270, 271),
    ("census_ind2017", "census_ind2022"): (326, 271, 266),
    ("sic1987", "naics1997"): (1852, 1005, 1170),
    ("naics1997", "naics2002"): (1354, 1169, 1179),
    ("naics2002", "naics2007"): (1200, 1179, 1175),
    ("naics2007", "naics2012"): (1184, 1175, 1065),
    ("naics2012", "naics2017"): (1069, 1065, 1057),
    ("naics2017", "naics2022"): (1150, 1057, 1012),
    ("nace2", "nace21"): (968, 615, 650),
    ("uk_soc2000", "uk_soc2010"): (912, 353, 369),
    ("uk_soc2010", "uk_soc2020"): (714, 369, 412),
    ("ca_noc2016", "ca_noc2021"): (585, 500, 516),
}
TITLED = c2c.Crosswalk(
    {
        "old": list("AAB"),
        "new": list("xyz"),
        "was": ["Part 1", "Part 2", "Bee"],
        "is": ["Ex", None, "<Z>"],
    },
    old_title="was",
    new_title="is",
)
TRAIN, ROWS = {"code": list("xxyzxy")}, {"code": list("AB")}


def count(pairs):
    links = pairs.drop_nulls(["old", "new"]).height
    return links, *(pairs[side].drop_nulls().n_unique() for side in ("old", "new"))


@pytest.mark.parametrize("ends", COUNTS, ids="-".join)
def test_each_table_has_its_publishers_counts(ends):
    links, old, new = COUNTS[ends]
    assert count(c2c.Crosswalk.official(*ends).pairs) == (links, old, new)
    assert count(c2c.Crosswalk.official(*ends[::-1]).pairs) == (links, new, old)


def test_every_table_is_listed_and_counted():
    assert {tuple(path.stem.split("-")) for path in data_folder().glob("catalog/*.csv")} == set(
        COUNTS
    )
    assert set(c2c.schemes()) == {name for ends in COUNTS for name in ends}
    assert "nace21          NACE Rev. 2.1" in run("schemes").stdout


@pytest.mark.parametrize(
    ("old", "new", "n_old", "n_new", "without_past"),
    [
        ("us_soc2000", "us_soc2018", 821, 867, []),
        ("naics1997", "naics2022", 1169, 1012, []),
        ("census_occ1990", "census_occ2018", 504, 570, ["1660", "9920"]),
    ],
)
def test_chains_lose_no_code(old, new, n_old, n_new, without_past):
    crosswalk = c2c.Crosswalk.official(old, new)
    assert count(crosswalk.pairs)[1:] == (n_old, n_new)
    assert crosswalk.check().no_counterpart.rows() == [("new", code) for code in without_past]
    assert not crosswalk.pairs.drop_nulls(["old", "new"]).null_count().sum_horizontal().item()


def test_a_chain_names_the_codes_that_end_on_the_way():
    with pytest.warns(c2c.C2CWarning, match="'23', '315', '522', '532', '999990'"):
        assert count(c2c.Crosswalk.official("sic1987", "naics2002").pairs)[1] == 1005


def test_there_are_shares_if_every_split_has_rates():
    for ends in (("census_occ1990", "census_occ2002"), ("census_ind2007", "census_ind2017")):
        assert_allclose(
            c2c.Crosswalk.official(*ends)
            .pairs.drop_nulls("old")
            .group_by("old")
            .agg(pl.col("share").sum())["share"],
            1,
            rtol=1e-5,
        )
    for ends in (("census_occ1990", "census_occ2018"), ("census_occ2018", "census_occ2010")):
        assert c2c.Crosswalk.official(*ends).share_kind is None
    model = c2c.Recoder(crosswalk=c2c.Crosswalk.official("census_occ2010", "census_occ2018")).fit()
    assert_allclose(model.expand({"code": [50]})["wei_auto_c2c"], [0.5117, 0.4883])


def test_rates_of_one_say_nothing_of_the_way_back():
    links = {"old": list("AB"), "new": list("xx")}
    errors = [
        c2c.Recoder(crosswalk=own, direction="forward")
        .fit({"code": list("AAB")})
        .estimate({"code": ["x"] * 9})["se"]
        for own in (c2c.Crosswalk(links), c2c.Crosswalk(links | {"p": [1, 1]}, share="p"))
    ]
    assert_allclose(*errors)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ISCO-88", "isco08", "corrtab88-08.xls"),
        ("isic31", "isic4", "ISIC4_ISIC31.txt"),
        ("hs2017", "hs2022", "old='HS2017'"),
        ("us_soc210", "us_soc2018", "Did you mean 'us_soc2010'"),
        ("nace2", "naics2022", "linked to 'nace21'"),
        ("nace2", "nace2", "No official table"),
    ],
)
def test_other_schemes_are_refused_with_a_way_on(old, new, message):
    with pytest.raises(c2c.InputError, match=message):
        c2c.Crosswalk.official(old, new)


def test_missed_codes_that_fit_a_scheme_name_it(small_model):
    waves, crosswalk = (
        c2c.datasets.soc_waves(2000),
        c2c.Crosswalk.official("us_soc2010", "us_soc2018"),
    )
    rows = waves[2008].select(code="occ00")
    model = c2c.Recoder(crosswalk=crosswalk).fit(waves[2022].select(code="occ18"))
    with pytest.warns(c2c.UnmatchedWarning, match="fit the scheme 'us_soc2000',"):
        model.totals(rows)
    assert "'us_soc2000'" in str(crosswalk.check(rows))
    with pytest.raises(c2c.UnmatchedCodeError, match="'us_soc2000'"):
        c2c.Recoder(crosswalk=TITLED).fit(rows)
    with pytest.warns(c2c.UnmatchedWarning) as caught:
        small_model.totals({"code": ["1111", "2111"]})
    assert "Crosswalk.official" not in str(caught[0].message)


def test_blank_old_codes_point_to_the_catalogue_first(tmp_path):
    (tmp_path / "key.csv").write_text("old,new\n1,2\n,3\n")
    with pytest.raises(c2c.InputError, match=r"Crosswalk\.official.*blank='fill'"):
        c2c.Crosswalk.read(tmp_path / "key.csv")


@pytest.mark.parametrize("verb", ["expand", "predict", "draw", "totals", "estimate", "explain"])
def test_titles_follow_the_code_into_every_result_of_a_saved_model(verb, tmp_path):
    c2c.Recoder(crosswalk=TITLED).fit(TRAIN).save(tmp_path / "model")
    result = getattr(c2c.load(tmp_path / "model"), verb)(pl.LazyFrame(ROWS)).collect()
    assert result.columns.index("title_c2c") == result.columns.index("g_new_c2c") + 1
    assert result.schema["title_c2c"] == pl.Categorical
    assert set(result.select("g_new_c2c", "title_c2c").rows()) <= {
        ("x", "Ex"),
        ("y", None),
        ("z", "<Z>"),
    }
    assert result["title_c2c"][-1] == "<Z>"


def test_titles_reach_reports_and_the_other_direction(two_classes):
    report = c2c.Recoder(crosswalk=TITLED, features="u").evaluate(two_classes)
    assert report.groups["title"][0] == "Part 1; Part 2"
    assert "Part 1; Part 2" in report.to_html()
    model = c2c.Recoder(crosswalk=TITLED, direction="forward").fit(ROWS)
    assert model.predict({"code": ["z"]})["title_c2c"][0] == "Bee"
    assert TITLED.coarsen((1, None)).pairs.columns == ["old", "new", "new_title"]


def test_titles_and_origin_from_a_file(tmp_path):
    path = tmp_path / "key.csv"
    path.write_bytes(
        "Table 1\n\n2005,Title,2015,Title\n11,Año,21,Uno\n11,Año,22,Dos\n".encode("cp1252")
    )
    options = {"old": "2005", "new": "2015", "old_title": "Title", "new_title": "Title"}
    with pytest.raises(c2c.InputError, match=r"title in row 4.*encoding"):
        c2c.Crosswalk.read(path, **options)
    crosswalk = c2c.Crosswalk.read(path, encoding="cp1252", **options)
    assert crosswalk.pairs.rows() == [("11", "21", "Año", "Uno"), ("11", "22", "Año", "Dos")]
    c2c.Recoder(crosswalk=crosswalk).fit({"code": np.array(["21", "22"])}).save(tmp_path / "model")
    assert "file 'key.csv', old '2005', new '2015'" in c2c.load(tmp_path / "model").origin
    crosswalk.pairs.write_csv(path)
    assert c2c.Crosswalk.read(path).pairs.equals(crosswalk.pairs)


def test_rates_that_run_the_other_way_leave_the_sizes_of_codes_open():
    rates = {"old": list("AABB"), "new": list("xyxy"), "p": [0.6, 0.4, 0.3, 0.7]}
    recoder = c2c.Recoder(crosswalk=c2c.Crosswalk(rates, share="p"), direction="forward")
    table = recoder.fit({"code": list("AB")}).estimate({"code": ["x"] * 9})
    assert table.filter(statistic="share")["se_recoding"].min() > 0.18

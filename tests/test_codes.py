"""Rows whose codes are odd, unknown or on the wrong side."""

import logging

import polars as pl
import pytest

import c2c_fast as c2c

PADDED = c2c.Crosswalk({"old": ["0110", "0110", "1111"], "new": ["01.11", "01.12", "11.10"]})


def baselines(crosswalk, **options):
    return c2c.Recoder(crosswalk=crosswalk, methods=[], **options)


def test_unknown_and_null_codes_are_kept_with_one_warning(small_model):
    rows = {"code": ["A", "Q", "B", None]}
    with pytest.warns(c2c.UnmatchedWarning, match=r"(?s)2 of 4 rows.*'Q'") as caught:
        pairs = small_model.expand(rows)
    assert [warning.filename for warning in caught] == [__file__]
    assert pairs.select("index_c2c", "g_new_c2c", "rep_c2c", "wei_freq_c2c").rows() == [
        (0, "x", 2, 0.75), (0, "y", 2, 0.25), (1, None, 1, 1), (2, "z", 1, 1), (3, None, 1, 1),
    ]  # fmt: skip
    with pytest.warns(c2c.UnmatchedWarning):
        assert small_model.predict(rows).drop("code").rows() == [
            ("x", 0.75, "freq"),
            (None, 0, "no_match"),
            ("z", 1, "single_candidate"),
            (None, 0, "no_match"),
        ]


def test_unmatched_error(small):
    model = baselines(small, unmatched="error").fit({"code": ["x"]})
    with pytest.raises(c2c.UnmatchedCodeError, match=r"(?s)'code'.*'Q'.*unmatched='keep'"):
        model.predict({"code": ["A", "Q"]})


@pytest.mark.parametrize(
    "dtype",
    [pl.Int64, pl.UInt16, pl.Float64, pl.Float32, pl.Decimal(10, 2), pl.String, pl.Categorical],
)
def test_numbers_and_unpadded_text_find_their_codes(dtype):
    model = baselines(PADDED).fit({"code": [1.11, 1.11, 1.11, 1.12, 11.1]})
    codes = pl.Series([110, 1111]).cast(pl.String).cast(dtype)
    assert model.predict({"code": codes}).select("g_new_c2c", "confidence_c2c").rows() == [
        ("01.11", 0.75),
        ("11.10", 1),
    ]


def test_a_number_that_fits_two_codes_is_an_error():
    model = baselines(c2c.Crosswalk({"old": ["11.1", "11.10"], "new": ["x", "y"]})).fit(
        {"code": ["x"]}
    )
    with pytest.raises(c2c.InputError, match=r"'11\.1', '11\.10'"):
        model.predict({"code": [11.1]})


def test_spaces_and_case_match_and_are_counted(small_model, caplog):
    with caplog.at_level(logging.INFO, "c2c_fast"):
        result = small_model.predict({"code": ["A ", "a", " b"]})
    assert result["g_new_c2c"].to_list() == ["x", "x", "z"]
    assert result["code"].to_list() == ["A ", "a", " b"]
    assert "2 matched by letter case" in caplog.text


@pytest.mark.parametrize(
    ("old", "code", "cause"),
    [
        (["V9199", "V9198"], "V91.99", "punctuation"),
        (["11-1011", "11-1021"], "111011", "punctuation"),
        (["1111", "1112"], "11", "with_parents"),
        (["11", "12"], "1111", "finer level"),
        (["0110", "211"], "110", "leading zeros"),
        (["1111", "1112"], "1111.0", "saved as a number"),
        (["Ab", "aB"], "ab", "no candidate"),
        (["A", "B"], "x", "other side"),
    ],
)
def test_near_misses_are_named_and_never_guessed(old, code, cause):
    model = baselines(c2c.Crosswalk({"old": old, "new": ["x", "y"]})).fit({"code": ["x"]})
    with pytest.warns(c2c.UnmatchedWarning, match=cause):
        assert model.predict({"code": [code]})["g_new_c2c"].to_list() == [None]


def test_missing_codes_are_null_on_either_side():
    crosswalk = c2c.Crosswalk({"old": ["A", "A", "99"], "new": ["x", "99", "x"]})
    model = baselines(crosswalk, missing_codes=[99]).fit({"code": ["x", "99", "99"]})
    with pytest.warns(c2c.UnmatchedWarning, match="no code"):
        assert model.expand({"code": ["A", "99"]})["g_new_c2c"].to_list() == ["x", None]


def test_a_link_to_null_gives_a_null_code():
    model = baselines(c2c.Crosswalk({"old": ["A", "B"], "new": ["x", None]})).fit({"code": ["x"]})
    with pytest.warns(c2c.UnmatchedWarning, match="no counterpart"):
        assert model.predict({"code": ["B"]}).row(0) == ("B", None, 0, "no_match")


def test_the_wrong_direction_is_an_error(small):
    with pytest.raises(c2c.UnmatchedCodeError, match="use direction='backward'"):
        baselines(small, direction="forward").fit({"code": list("xxxyz")})
    with pytest.raises(c2c.UnmatchedCodeError, match=r"rows to be recoded.*direction='forward'"):
        baselines(small).fit({"code": ["x"]}, apply_to={"code": ["x", "y"]})


def test_the_wrong_direction_is_caught_when_most_codes_fit_both_sides():
    same = [str(code) for code in range(90)]
    old, new = (same + [f"{side}{code}" for code in range(10)] for side in "on")
    crosswalk = c2c.Crosswalk({"old": old, "new": new})
    with pytest.raises(c2c.UnmatchedCodeError, match="direction='forward'"):
        baselines(crosswalk).fit({"code": old})
    assert baselines(crosswalk, min_match=0).fit({"code": old}).methods == ("naive", "freq")


def test_too_few_matches_name_the_cause():
    with pytest.raises(c2c.UnmatchedCodeError, match=r"(?s)33%.*min_match.*punctuation"):
        baselines(PADDED).fit({"code": ["01.11", "0112", "1110"]})


def test_dual_coded_rows_count_in_their_own_group():
    train = {"old": list("AAABB"), "new": list("xxyyy")}
    model = c2c.Recoder("old", "new", methods=[]).fit(train)
    assert model.expand({"old": ["A", "B"]})["wei_freq_c2c"].to_list() == pytest.approx(
        [2 / 3, 1 / 3, 1]
    )


def test_a_crosswalk_sets_the_candidates_of_dual_coded_rows():
    crosswalk = c2c.Crosswalk({"old": list("AAB"), "new": list("xyy")})
    recoder = c2c.Recoder("old", "new", crosswalk, methods=[])
    dual = pl.DataFrame({"old": list("AABB"), "new": list("xxyx")})
    assert recoder.fit(dual).expand({"old": ["A"]})["wei_freq_c2c"].to_list() == [1, 0]
    hidden = recoder.fit(dual.with_columns(old=None))
    assert hidden.expand({"old": ["A"]})["wei_freq_c2c"].to_list() == [0.75, 0.25]


def test_recoded_rows_are_refused(small_model):
    for verb in (small_model.expand, small_model.predict, small_model.totals):
        with pytest.raises(c2c.InputError, match="harmonize"):
            verb(small_model.expand({"code": ["A"]}))


def test_text_that_looks_the_same_matches():
    model = baselines(c2c.Crosswalk({"old": ["café work"], "new": ["x"]})).fit({"code": ["x"]})
    assert model.predict({"code": ["cafe\u0301\xa0work"]})["g_new_c2c"].to_list() == ["x"]


@pytest.mark.parametrize("other", ["1600", "0160"])
def test_rows_match_a_crosswalk_that_lost_its_zeros(other):
    crosswalk = c2c.Crosswalk({"old": ["A", "A"], "new": ["230", other.lstrip("0")]})
    model = baselines(crosswalk).fit({"code": ["0230"] * 5 + [other]})
    assert model.predict({"code": ["A"]}).row(0)[1:3] == ("230", 5 / 6)


def test_a_coarser_crosswalk_has_not_lost_zeros():
    crosswalk = c2c.Crosswalk({"old": ["620", "062"], "new": ["x", "y"]})
    for codes in (crosswalk, c2c.Crosswalk(crosswalk.pairs.tail(1))):
        assert codes.check({"code": ["0620", "6201"]}).misses.height == 2


def test_padding_is_decided_once_from_the_rows_to_be_recoded(tmp_path):
    crosswalk = c2c.Crosswalk({"old": ["0620", "6201", "0110"], "new": ["gas", "code", "crops"]})
    recoder, train = baselines(crosswalk), {"code": ["gas"]}
    recoder.fit(train, {"code": ["0110", "6201", "620"]}).save(tmp_path / "kept")
    with pytest.warns(c2c.UnmatchedWarning):
        assert c2c.load(tmp_path / "kept").predict({"code": ["620"]})["g_new_c2c"][0] is None
    lost = recoder.fit(train, {"code": ["110", "6201"]})
    assert lost.predict({"code": ["620", "0110"]})["g_new_c2c"].to_list() == ["gas", "crops"]


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64, pl.Int128, pl.Float32])
def test_numeric_codes_cross_two_revisions_with_a_miss_at_each(dtype):
    crosswalks = {
        2: c2c.Crosswalk({"old": ["1", "1", "2"], "new": ["11", "12", "13"]}),
        3: c2c.Crosswalk({"old": ["11", "12", "12"], "new": ["21", "22", "23"]}),
    }
    rows = pl.DataFrame(
        {"year": [1] * 3 + [2] * 4 + [3] * 2, "code": [1, 1, 2, 11, 12, 12, 99, 21, 22]}
    )
    with pytest.warns(c2c.UnmatchedWarning):
        ours, text = (
            c2c.harmonize(rows.cast({"code": each}), crosswalks=crosswalks)
            for each in (dtype, pl.String)
        )
    assert ours.drop("code").equals(text.drop("code"))

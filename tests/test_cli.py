import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from commands import run
from polars.testing import assert_frame_equal
from simulated import make_study

import c2c_fast as c2c
from c2c_fast.cli.commands import c2c as command

CROSSWALK, TRAIN, ROWS = make_study()
FITTING = "--crosswalk key.csv --methods lda --features u,v,flag,place --weight w"
CLEAN = "id,code,u,note\n007,A,1.5,Café crème\n008,A,,Über größer\n009,B,1234.5,Déjà vu\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, small, two_classes):
    monkeypatch.chdir(tmp_path)
    CROSSWALK.pairs.write_csv("key.csv")
    for name, frame in (("train", TRAIN), ("rows", ROWS)):
        frame.write_parquet(f"{name}.parquet")
        frame.with_columns(pl.col("skills").list.join("|")).write_csv(f"{name}.csv")
    c2c.Recoder(crosswalk=small, methods="lda", features="u").fit(two_classes).save("small.c2c")
    Path("clean.csv").write_text(CLEAN, encoding="utf-8")


def python_model(**options):
    defaults = {"methods": "lda", "features": ["u", "v", "flag", "place"], "weight": "w"}
    return c2c.Recoder(crosswalk=CROSSWALK, **defaults | options).fit(TRAIN, ROWS)


@pytest.mark.parametrize("result", ["expand", "predict", "draw", "totals", "explain"])
@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_recode_equals_python(result, ending):
    account = json.loads(
        run(
            f"recode rows.{ending} --train train.{ending} {FITTING} --as {result} -o out.arrow "
            "--json"
        ).stdout
    )
    expected = getattr(python_model(), result)(ROWS)
    added = [name for name in expected.columns if name not in ROWS]
    assert_frame_equal(pl.read_ipc("out.arrow").select(added), expected.select(added))
    assert (account["rows_in"], account["rows_out"]) == (ROWS.height, expected.height)
    assert (account["weight_in"], account["weight_out"]) == pytest.approx([ROWS["w"].sum()] * 2)


def test_fit_and_apply_with_an_ensemble_and_delimited_skills():
    skills = "--skills-separator |"
    run(
        "fit train.csv --crosswalk key.csv --ensemble knn:k=3,jsd --ensemble-weights 2,1 "
        f"--features u --skills skills {skills} -o m"
    )
    run(f"apply m rows.csv {skills} --as predict -o out.tsv")
    ours = pl.read_csv("out.tsv", separator="\t")
    model = python_model(
        methods=[c2c.Ensemble([c2c.KNN(3), "jsd"], weights=[2, 1])],
        features="u",
        skills="skills",
        weight=None,
    )
    assert ours["g_new_c2c"].equals(model.predict(ROWS)["g_new_c2c"])
    assert_frame_equal(ours.select(ROWS.columns), pl.read_csv("rows.csv"))


def test_a_skills_table():
    pl.concat(frame.select("id", "skills") for frame in (TRAIN, ROWS)).explode("skills").write_csv(
        "long.csv"
    )
    for name, frame in (("train", TRAIN), ("rows", ROWS)):
        frame.drop("skills").write_parquet(f"{name}.parquet")
    run(
        "recode rows.parquet --train train.parquet --crosswalk key.csv --methods cosine "
        "--skills-table long.csv --skills-id id --skills-column skills -o out.parquet"
    )
    expected = (
        python_model(methods="cosine", skills="skills", weight=None).expand(ROWS).drop("skills")
    )
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)


def test_evaluate_writes_its_three_results():
    printed = run(f"evaluate train.csv {FITTING} --folds 3 --report r.html -o groups.csv").stdout
    assert "3 folds" in printed
    assert "<svg" in Path("r.html").read_text(encoding="utf-8")
    assert pl.read_csv("groups.csv").height == 6 * 3
    assert json.loads(run(f"evaluate train.csv {FITTING} --json").stdout)["recommended"] == "lda"


def test_check():
    Path("odd.csv").write_text("code\nG1\nc03\n")
    assert "fits only the other side" in run("check key.csv --rows odd.csv").stdout
    figures = json.loads(run("check key.csv --rows odd.csv --json --unmatched error", 3).stdout)
    assert figures["misses"] == [{"code": "c03", "rows": 1, "weight": 1, "cause": "other_side"}]


def test_published_shares_need_no_training_file():
    run("recode rows.parquet --crosswalk key.csv --share share --share-kind amounts -o out.parquet")
    expected = c2c.Recoder(crosswalk=CROSSWALK).fit(apply_to=ROWS).expand(ROWS)
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)


def test_learners_drift_and_known_totals():
    known = ROWS["truth"].value_counts(sort=True).head(1).rename({"truth": "code"})
    known.write_csv("known.csv")
    run(
        "recode rows.parquet --train train.parquet --crosswalk key.csv --features u,v "
        "--methods auto:drift=inf --learners knn --known-totals known.csv -o out.parquet"
    )
    recoder = c2c.Recoder(
        crosswalk=c2c.Crosswalk(CROSSWALK.pairs.drop("share")),
        methods=[c2c.Auto(["knn"], drift=float("inf"))],
        features=["u", "v"],
    )
    expected = recoder.fit(TRAIN, ROWS, known_totals=known).expand(ROWS)
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)


def test_harmonize():
    data = pl.concat(
        [ROWS.select("code", year=pl.lit("2008")), TRAIN.select("code", year=pl.lit("2010"))]
    )
    data.write_csv("waves.csv")
    account = json.loads(
        run(
            "harmonize waves.csv --crosswalk 2010=key.csv --share share --share-kind amounts "
            "-o out.parquet --json"
        ).stdout
    )
    assert_frame_equal(
        pl.read_parquet("out.parquet"),
        c2c.harmonize(data, crosswalks={2010: CROSSWALK}),
    )
    assert account["weight_out"] == pytest.approx(data.height)


def test_globs_in_and_out():
    for name in ("in[1]", "in2"):
        Path(f"{name}.csv").write_text(CLEAN, encoding="utf-8")
    assert "3 rows in, 5 out" in run("apply small.c2c in[1].csv").stderr
    assert "6 rows in, 10 out" in run("apply small.c2c in*.csv -o all.parquet").stderr
    run("apply small.c2c in*.csv -o done_*.parquet")
    assert (
        pl.read_parquet("done_*.parquet").sort("index_c2c").equals(pl.read_parquet("all.parquet"))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code;u\nA;1,234\n", "--decimal"),
        ("code,u\nA,1\nA,12 years\n", "'12 years' in data row 2"),
        ("code,age\nA,1\n", "no column 'u'"),
        ("code,u,u\nA,1,2\n", "more than one column 'u'"),
        ("code,u\nA,1\nA,1,2,3\n", "separator"),
        ("code,u\nA,inf\n", "infinite"),
        ("", "empty"),
    ],
)
def test_a_bad_file_names_the_cause_and_destroys_nothing(text, message):
    Path("bad.csv").write_text(text)
    Path("out.csv").write_text("old")
    before = set(Path().iterdir())
    assert message in run("apply small.c2c bad.csv -o out.csv", 1).stderr
    assert (Path("out.csv").read_text(), set(Path().iterdir())) == ("old", before)


def test_unmatched_rows_are_counted_or_stop_the_run():
    Path("odd.csv").write_text("code,u\nA,1\nQ\x1b[2J,1\n")
    notes = run("apply small.c2c odd.csv -o out.csv").stderr
    assert "2 rows in, 3 out, 1 unmatched" in notes
    assert r"'Q\x1b[2J'" in notes
    run("apply small.c2c odd.csv -o other.csv --unmatched error", 3)
    assert not Path("other.csv").exists()


@pytest.mark.parametrize(
    ("output", "message"),
    [("clean.csv", "is an input"), ("out.xls", "must end in"), ("no/out.csv", "does not exist")],
)
def test_bad_outputs_are_refused_first(output, message):
    assert message in run(f"apply small.c2c clean.csv -o {output}", 1).stderr


def test_help_imports_neither_polars_nor_numba():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "c2c_fast", "recode", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--crosswalk" in done.stdout
    assert ("polars" in done.stderr, "numba" in done.stderr) == (False, False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
class TestFailuresWhileWriting:
    @pytest.fixture(autouse=True)
    def large_job(self, files):
        c2c.Recoder(None, methods=[]).fit({"code": range(500)}).save("wide.c2c")
        pl.DataFrame({"id": range(200_000)}).write_parquet("many.parquet")
        Path("out.csv").write_text("old")
        yield
        assert (Path("out.csv").read_text(), list(Path().glob(".*.tmp"))) == ("old", [])

    def start(self, prefix=""):
        line = f"{prefix}exec '{sys.executable}' -m c2c_fast apply wide.c2c many.parquet -o out.csv"
        return subprocess.Popen(["sh", "-c", line], stderr=subprocess.PIPE, text=True)

    @pytest.mark.parametrize(("name", "status"), [("INT", 130), ("TERM", 143), ("HUP", 129)])
    def test_an_interrupt(self, name, status):
        process = self.start()
        while process.poll() is None and not any(
            path.stat().st_size for path in Path().glob(".*.tmp")
        ):
            time.sleep(0.01)
        process.send_signal(getattr(signal, f"SIG{name}"))
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status

    def test_a_full_disk(self):
        process = self.start("ulimit -f 4000; ")
        assert "Could not write 'out.csv'" in process.communicate()[1]
        assert process.returncode == 4


def test_no_output_of_a_glob_changes_unless_all_succeed():
    Path("in1.csv").write_text("code,u\nA,1\n")
    Path("in2.csv").write_text("other\n1\n")
    run("apply small.c2c in?.csv -o done_*.csv", 1)
    assert not list(Path().glob("*done*"))


def test_apply_can_refuse_the_wrong_wave():
    Path("new.csv").write_text("code,u\nx,1\ny,1\nA,1\n")
    assert "other side" in run("apply small.c2c new.csv --min-match 0.5 -o out.csv", 3).stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    "line",
    [
        f"evaluate train.csv {FITTING} --how majority",
        f"evaluate train.csv {FITTING} --categorical uu",
        "apply small.c2c clean.csv --by id",
        "harmonize rows.csv --crosswalk 1=key.csv --crosswalk 1=key.csv",
    ],
)
def test_options_that_would_be_ignored_are_refused(line):
    assert run(line, 1).stderr.startswith("Error: ")


@pytest.mark.parametrize("name", ["recode", "fit", "apply", "evaluate", "harmonize", "check"])
def test_help_groups_every_option_once(name):
    text = run(f"{name} --help").stdout
    first = text.split("A first job:\n")[1].split("\n\n")[0]
    assert 0 < len(re.findall(r"^  -", first, re.M)) < 9
    options = [own for own in command.commands[name].params if own.param_type_name == "option"]
    assert len(re.findall(r"^  -", text.split("A first job:")[1], re.M)) == len(options) + 1

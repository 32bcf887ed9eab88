"""Time every feature through every interface, at three sizes and on awkward shapes.

Each time is set against a floor: Polars alone reading the same columns and, where there is one,
making a result of the same size. The worst ratios and the worst growth come last. Words on the
command line pick cases, as in `sweep usual lda`.
"""

import contextlib
import dataclasses
import io
import tempfile
import warnings
from pathlib import Path

import polars as pl

import c2c_fast as c2c
from benches import peers
from benches.harness import RESULTS, best_of, duration, is_wanted
from benches.simulate import survey
from c2c_fast.cli.commands import c2c as command

SIZES = (10_000, 1_000_000, 10_000_000)
SHAPES = {
    "usual": {},
    "25,000 groups": {"n_groups": 25_000, "k": 4, "n_codes": 70_000},
    "half in one group": {"skew": 0.5},
    "1,000 candidates": {"n_groups": 3, "k": 1000},
    "50 features": {"n_features": 50},
    "500 levels": {"levels": 500},
    "200 columns": {"passed": 200},
}
# The most rows that each method is meant for, and the most cells of a result that is made.
METHODS = {
    "freq": 10**7,
    "balanced": 10**7,
    "lda": 10**7,
    "nb": 10**7,
    "auto": 10**7,
    "knn": 10**6,
    "rf": 10**4,
}
SKILL_METHODS = {"cosine": 10**6, "jsd": 10**6, "skill_knn": 10**6, "auto": 10**6}
MOST_CELLS = 5 * 10**8


def drain(frame):
    return sum(batch.height for batch in frame.collect_batches())


def cli(*arguments):
    """Run a command in this process; `files` measures start-up."""
    with contextlib.redirect_stdout(io.StringIO()):
        command([*map(str, arguments), "--quiet"], standalone_mode=False)


def jobs(folder, recoder, flags, train, rows, is_full):
    """Yield each feature, its interface, a call, and whether its result has a row per candidate."""
    model, saved, out = recoder.fit(train, rows), folder / "model", ["-o", folder / "out.parquet"]
    model.save(saved)
    lake = folder / "rows.parquet", "-o", f"{folder}/coded/"
    yield "fit", "eager", lambda: recoder.fit(train, rows), False
    yield "predict", "eager", lambda: model.predict(rows), False
    yield "expand", "lazy", lambda: drain(model.expand(rows.lazy())), True
    yield "evaluate", "eager", lambda: recoder.evaluate(train), False
    yield "totals", "eager", lambda: model.totals(rows), False
    yield "estimate", "eager", lambda: model.estimate(rows), False
    yield "one row", "eager", lambda: model.predict(rows.head(1)), False
    if not is_full:
        return
    if recoder.crosswalk is not None:
        known = dict(model.totals(rows).drop_nulls().head(20).rows())
        yield "known totals", "eager", lambda: recoder.fit(train, rows, known_totals=known), False
    yield "fit", "lazy", lambda: recoder.fit(train.lazy(), rows.lazy()), False
    yield (
        "fit",
        "cli",
        lambda: cli("fit", folder / "train.parquet", *flags, "-o", folder / "other"),
        False,
    )
    yield "evaluate", "cli", lambda: cli("evaluate", folder / "train.parquet", *flags), False
    for verb in ("expand", "predict", "draw", "totals", "estimate", "explain"):
        expands = verb in ("expand", "explain")
        if verb not in ("predict", "totals", "estimate"):
            yield verb, "eager", lambda verb=verb: getattr(model, verb)(rows), expands
        if verb != "expand":
            yield verb, "lazy", lambda verb=verb: drain(getattr(model, verb)(rows.lazy())), expands
        yield (
            verb,
            "cli",
            lambda verb=verb: cli("apply", saved, folder / "rows.parquet", "--as", verb, *out),
            expands,
        )
    yield "check", "eager", lambda: model.check(rows), False
    yield "check", "lazy", lambda: model.check(rows.lazy()), False
    yield "top 3", "eager", lambda: model.predict(rows, top=3), False
    yield "totals at a level", "eager", lambda: model.totals(rows, level=3), False
    yield "folder", "cli", lambda: cli("apply", saved, *lake, "--as", "predict"), False
    if "auto" in model.methods:
        yield "5 imputations", "eager", lambda: model.draw(rows, imputations=5), True
    if rows.height < SIZES[-1]:
        options = {own.name: getattr(recoder, own.name) for own in dataclasses.fields(recoder)}
        classifier, y = c2c.sklearn.RecodeClassifier(**options), train[recoder.target].to_numpy()
        yield "fit", "sklearn", lambda: classifier.fit(train, y), False
        yield "predict", "sklearn", lambda: classifier.predict(rows), False
    yield "score", "eager", lambda: model.score(rows, "truth"), False
    yield "save", "eager", lambda: model.save(saved), False
    yield "load", "eager", lambda: c2c.load(saved), False
    if recoder.crosswalk is None:
        return
    waves = pl.concat([rows.drop("truth").with_columns(year=1), train.with_columns(year=2)])
    options = {
        "crosswalks": {2: recoder.crosswalk},
        "methods": recoder.methods,
        "features": recoder.features,
    }
    yield "harmonize", "eager", lambda: c2c.harmonize(waves, **options), True
    yield "harmonize", "lazy", lambda: drain(c2c.harmonize(waves.lazy(), **options)), True
    if rows.height < SIZES[-1]:
        waves.write_parquet(folder / "waves.parquet")
        yield (
            "harmonize",
            "cli",
            lambda: cli(
                "harmonize",
                folder / "waves.parquet",
                "--crosswalk",
                f"2={flags[1]}",
                *flags[2:],
                *out,
            ),
            True,
        )
        pairs = model.expand(rows)
        yield "prune", "eager", lambda: c2c.prune(pairs, "highest1"), True
        yield "prune", "lazy", lambda: drain(model.expand(rows.lazy(), prune="highest1")), True


def studies(folder):
    """Yield each shape and size: its links, training rows and rows, and its methods' recoders."""
    for shape, options in SHAPES.items():
        for n_rows in SIZES if shape == "usual" else SIZES[:2]:
            n_rows //= 10 if shape == "1,000 candidates" else 1
            names = [
                m
                for m, most in METHODS.items()
                if n_rows <= most and is_wanted(f"{shape} {m} {n_rows:,} rows")
            ]
            if names:
                data = survey(n_rows, truth=True, **options)
                data.links.write_parquet(folder / "links.parquet")
                flags = [
                    "--crosswalk",
                    folder / "links.parquet",
                    "--features",
                    ",".join(data.features),
                ]
                recoders = {
                    m: c2c.Recoder(
                        crosswalk=c2c.Crosswalk(data.links), methods=m, features=data.features
                    )
                    for m in names
                }
                yield shape, data.links, data.new, data.old, flags, recoders
    for n_rows in SIZES[:2]:
        if names := [m for m in SKILL_METHODS if is_wanted(f"skills {m} {n_rows:,} rows")]:
            postings = c2c.datasets.postings(2 * n_rows).rename({"code": "truth", "group": "code"})
            recoders = {m: c2c.Recoder(target="truth", methods=m, skills="skills") for m in names}
            links = postings.select(old="code", new="truth").unique()
            yield (
                "skills",
                links,
                postings[:n_rows],
                postings[n_rows:],
                ["--target", "truth", "--skills", "skills"],
                recoders,
            )
        if is_wanted(f"text auto {n_rows:,} rows"):
            postings = c2c.datasets.postings(2 * n_rows).select(
                code="group", truth="code", job=pl.col("skills").list.head(3).list.join(" ")
            )
            links = postings.select(old="code", new="truth").unique()
            recoders = {"auto": c2c.Recoder(target="truth", text="job")}
            flags = ["--target", "truth", "--text", "job"]
            yield "text", links, postings[:n_rows], postings[n_rows:], flags, recoders


def time_study(folder, shape, links, train, rows, flags, recoders):
    train.write_parquet(folder / "train.parquet")
    rows.write_parquet(folder / "rows.parquet")
    joined = peers.joined(links, rows, train)
    cells = joined.select(pl.len()).collect().item() * rows.width
    floors = {
        (False, False): lambda: (
            rows.lazy().group_by("code").agg(pl.col("^x.*$").mean(), pl.len()).collect()
        ),
        (False, True): lambda: pl.scan_parquet(folder / "rows.parquet").sink_parquet(
            folder / "out.parquet"
        ),
        (True, False): lambda: drain(joined),
        (True, True): lambda: joined.sink_parquet(folder / "out.parquet"),
    }
    floor_times = {}
    for method, recoder in recoders.items():
        is_full = shape in ("usual", "skills", "text") and (
            rows.height < SIZES[-1] or method == "auto"
        )
        is_full &= rows.height == SIZES[0] or method in ("freq", "lda", "auto", "cosine")
        for feature, interface, run, expands in jobs(
            folder, recoder, [*flags, "--methods", method], train, rows, is_full
        ):
            if expands and interface != "lazy" and cells > MOST_CELLS:
                continue
            kind = expands, interface == "cli"
            floor_times[kind] = floor_times.get(kind) or best_of(floors[kind], 3, 0.5)
            seconds = best_of(run, 3, 0.5)
            case = {"shape": shape, "method": method, "feature": feature, "interface": interface}
            print(
                *case.values(),
                f"{rows.height:,}",
                duration(seconds),
                f"{seconds / floor_times[kind]:.1f}× floor",
                sep=" | ",
                flush=True,
            )
            yield case | {
                "rows": rows.height,
                "seconds": seconds,
                "over_floor": seconds / floor_times[kind],
            }


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        times = pl.DataFrame(
            [row for study in studies(Path(name)) for row in time_study(Path(name), *study)]
        )
    per_row, case = pl.col("seconds") / pl.col("rows"), ["shape", "method", "feature", "interface"]
    times = times.with_columns(growth=(per_row / per_row.shift()).over(case))
    RESULTS.mkdir(parents=True, exist_ok=True)
    times.write_csv(RESULTS / "sweep.csv")
    with pl.Config(
        tbl_rows=15, tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True, float_precision=2
    ):
        print(
            "Furthest from the floor",
            times.filter(pl.col("seconds") > 0.1).top_k(15, by="over_floor"),
        )
        print("Time per row, over that at the size before", times.top_k(10, by="growth"))


if __name__ == "__main__":
    main()

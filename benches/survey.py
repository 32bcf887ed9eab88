"""Recode and evaluate simulated surveys, beside cat2cat and Polars. Times include fitting."""

import polars as pl
from numpy.testing import assert_allclose

import c2c_fast as c2c
from benches import peers
from benches.harness import Table, is_wanted, measure
from benches.simulate import survey

MILLION, SMALL = 1_000_000, 50_000
CHECKED = pl.col("id") < 2000


def checked_weights(frame, column):
    return frame.filter(CHECKED).sort("id", "g_new_c2c")[column].to_numpy()


def _bytes(frame):
    """Polars' own estimate leaves out the 16-byte view that holds each short string."""
    return frame.drop(pl.col(pl.String)).estimated_size() + 16 * frame.height * frame.dtypes.count(
        pl.String
    )


def _recoder(data, methods):
    chosen = {name: peers.cat2cat_estimator(name) if name == "logit" else name for name in methods}
    return c2c.Recoder(crosswalk=c2c.Crosswalk(data.links), methods=chosen, features=data.features)


def our_recode(n_rows, method):
    data = survey(n_rows)
    inputs = _bytes(data.old) + _bytes(data.new)

    def summarise(result):
        return checked_weights(result, f"wei_{method}_c2c"), inputs, _bytes(result)

    apply_to = data.old if method == "auto" else None
    return lambda: _recoder(data, [method]).fit(data.new, apply_to).expand(data.old), summarise


def cat2cat_recode(n_rows, method):
    data = survey(n_rows)
    estimators = [] if method == "freq" else [peers.cat2cat_estimator(method)]
    column = f"wei_{type(estimators[0]).__name__ if estimators else 'freq'}_c2c"
    run = peers.cat2cat_job(data.links, data.old, data.new, data.features, estimators)
    return run, lambda result: checked_weights(
        pl.DataFrame(result[["id", "g_new_c2c", column]].head(50_000)), column
    )


def polars_recode(n_rows):
    data = survey(n_rows)
    return lambda: peers.joined(
        data.links, data.old, data.new
    ).collect(), lambda result: checked_weights(result, "wei_freq_c2c")


def our_evaluation(n_rows, method):
    data = survey(n_rows)
    return lambda: _recoder(data, [method]).evaluate(data.new), lambda report: report.summary[
        "accuracy"
    ][-1]


def cat2cat_evaluation(n_rows, method):
    from cat2cat import cat2cat_ml_run
    from cat2cat.dataclass import cat2cat_mappings, cat2cat_ml

    data, estimator = survey(n_rows), peers.cat2cat_estimator(method)
    mappings = cat2cat_mappings(data.links.to_pandas(), "backward")
    ml = cat2cat_ml(data.new.to_pandas(), "code", data.features, [estimator])
    return lambda: cat2cat_ml_run(mappings, ml), lambda result: result.mean_acc[
        type(estimator).__name__
    ]


def our_ensemble(n_rows, is_ensemble):
    data, members = survey(n_rows), ["lda", "nb"]
    recoder = c2c.Recoder(
        crosswalk=c2c.Crosswalk(data.links),
        methods=[c2c.Ensemble(members)] if is_ensemble else members,
        features=data.features,
    )
    return lambda: recoder.fit(data.new).expand(data.old), lambda result: result.filter(
        CHECKED
    ).select(pl.mean_horizontal("^wei_(lda|nb|ensemble)_c2c$"))


def main():
    table, memory = Table(), []
    for method, n_rows, goal, tolerance in (
        ("freq", MILLION, 25, 1e-9),
        ("lda", MILLION, 200, 0.005),
        ("nb", MILLION, 200, 0.1),
        ("logit", SMALL, 2, 1e-4),
    ):
        if is_wanted(job := f"Recode {n_rows:,}, {method}"):
            ours = measure(our_recode, n_rows, method)
            theirs = measure(cat2cat_recode, n_rows, method, warm_size=0)
            weights, inputs, output = ours.answer
            # scikit-learn divides variances by rows, and not by degrees of freedom.
            assert_allclose(weights, theirs.answer, atol=tolerance)
            table.faster(job, ours, "cat2cat", theirs, goal)
            memory += [f"{method} {(inputs + ours.peak) / (inputs + output):.2f}"] * (
                n_rows == MILLION
            )
            if method == "freq":
                join = measure(polars_recode, n_rows)
                assert_allclose(weights, join.answer)
                table.faster(job, ours, "a Polars join", join, 1)
    goals = [
        ("lda", MILLION, 150),
        ("nb", MILLION, 150),
        ("lda", SMALL, 50),
        ("nb", SMALL, 50),
        ("knn", SMALL, 10),
        ("rf", SMALL, 2.5),
    ]
    for method, n_rows, goal in goals:
        if is_wanted(job := f"Evaluate {n_rows:,}, {method}"):
            ours = measure(our_evaluation, n_rows, method)
            theirs = measure(cat2cat_evaluation, n_rows, method, warm_size=0)
            assert abs(ours.answer - theirs.answer) < 0.02, (
                "The splits differ, but not by this much."
            )
            table.faster(job, ours, "cat2cat", theirs, goal)
    if is_wanted(job := "Recode 1,000,000, auto"):
        table.within(
            job, measure(our_recode, MILLION, "auto"), "lda", measure(our_recode, MILLION, "lda"), 5
        )
    if is_wanted(job := "Recode 1,000,000, an ensemble of lda and nb"):
        ours, members = (measure(our_ensemble, MILLION, each) for each in (True, False))
        assert_allclose(ours.answer, members.answer)
        table.within(job, ours, "its members", members, 1.15)
    if memory:
        print(f"\nPeak memory over inputs plus output (goal 1.3): {', '.join(memory)}")


if __name__ == "__main__":
    main()

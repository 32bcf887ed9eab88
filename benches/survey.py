"""Recode and evaluate simulated surveys, beside cat2cat and Polars. Times include fitting."""

import polars as pl
from numpy.testing import assert_allclose

import c2c_fast as c2c
from benches import peers
from benches.harness import Table, is_wanted, measure, measure_both
from benches.simulate import survey

MILLION, SMALL = 1_000_000, 50_000
CHECKED = pl.col("id") < 2000


def checked_weights(frame, column):
    return frame.filter(CHECKED).sort("id", "g_new_c2c")[column].to_numpy()


def _recoder(data, methods):
    chosen = {name: peers.cat2cat_estimator(name) if name == "logit" else name for name in methods}
    return c2c.Recoder(crosswalk=c2c.Crosswalk(data.links), methods=chosen, features=data.features)


def our_recode(n_rows, method):
    data = survey(n_rows)

    def run():
        return _recoder(data, [method]).fit(data.new).expand(data.old)

    return run, lambda result: checked_weights(result, f"wei_{method}_c2c")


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


def _is_comparable(n_rows):
    """Mark the checked pairs of groups in which every class has a variance of its own."""
    data = survey(n_rows)
    sizes = data.links.join(data.new.group_by(new="code").len(), "new", "left").fill_null(0)
    groups = sizes.group_by(code="old").agg(is_full=pl.col("len").min() > 2)
    pairs = peers.joined(data.links, data.old, data.new).collect().join(groups, "code")
    return checked_weights(pairs, "is_full")


def main():
    table = Table()
    for method, goal, tolerance in (
        ("freq", 25, 1e-9),
        ("lda", 200, 1e-4),
        ("nb", 200, 1e-5),
        ("logit", 2, 1e-4),
    ):
        if is_wanted(job := f"Recode {SMALL:,}, {method}"):
            ours = measure(our_recode, SMALL, method)
            theirs = measure(cat2cat_recode, SMALL, method, warm_size=0)
            chosen = _is_comparable(SMALL) if method == "nb" else slice(None)
            assert len(ours.answer[chosen]) > 5000
            assert_allclose(ours.answer[chosen], theirs.answer[chosen], atol=tolerance)
            table.faster(job, ours, "cat2cat", theirs, goal)
    for method, goal in (("lda", 50), ("nb", 50), ("knn", 10), ("rf", 2.5)):
        if is_wanted(job := f"Evaluate {SMALL:,}, {method}"):
            ours = measure(our_evaluation, SMALL, method)
            theirs = measure(cat2cat_evaluation, SMALL, method, warm_size=0)
            assert abs(ours.answer - theirs.answer) < 0.02, "The splits differ, but not so much."
            table.faster(job, ours, "cat2cat", theirs, goal)
    if is_wanted(job := "Recode 1,000,000, freq"):
        ours, join = measure(our_recode, MILLION, "freq"), measure(polars_recode, MILLION)
        assert_allclose(ours.answer, join.answer)
        table.faster(job, ours, "a Polars join", join, 1)
    if is_wanted(job := "Recode 1,000,000, an ensemble of lda and nb"):
        ours, members = measure_both(our_ensemble, MILLION)
        assert_allclose(ours.answer, members.answer)
        table.within(job, ours, "its members", members, 1.15)


if __name__ == "__main__":
    main()

"""`prediction_error` on 10 million rows, beside `sklearn.metrics`."""

import math

import numpy as np
from sklearn import metrics

import c2c_fast as c2c
from benches.harness import Table, is_wanted, measure

N_ROWS = 10_000_000
REGRESSION = {
    "mse": metrics.mean_squared_error,
    "sse": lambda y, p: metrics.mean_squared_error(y, p) * len(y),
    "mad": metrics.mean_absolute_error,
}
CLASSIFIER = {
    "LL": lambda y, p: -metrics.log_loss(y, p, normalize=False),
    "mLL": lambda y, p: -metrics.log_loss(y, p),
    "dev": lambda y, p: 2 * metrics.log_loss(y, p, normalize=False),
    "mse": lambda y, p: metrics.brier_score_loss(y, p[:, 1]),
    "sse": lambda y, p: metrics.brier_score_loss(y, p[:, 1]) * len(y),
    "class_error": lambda y, p: metrics.zero_one_loss(y, p.argmax(axis=1)),
}


def job(n_rows, is_classifier, name, is_ours):
    random = np.random.default_rng(0)
    chance = random.uniform(0.01, 0.99, n_rows)
    truth, predicted = random.normal(chance), chance
    if is_classifier:
        truth = (random.random(n_rows) < chance).astype(np.int64)
        predicted = np.column_stack([1 - chance, chance])
    if is_ours:
        return lambda: c2c.prediction_error(predicted, target=truth, error_type=name), float
    return lambda: (CLASSIFIER if is_classifier else REGRESSION)[name](truth, predicted), float


def main():
    table = Table()
    for kind, names in (("regression", REGRESSION), ("classifier", CLASSIFIER)):
        for name in names:
            if is_wanted(title := f"{name} of a {kind}"):
                ours, theirs = (
                    measure(job, N_ROWS, kind == "classifier", name, side) for side in (True, False)
                )
                assert math.isclose(ours.answer, theirs.answer, rel_tol=1e-9)
                table.faster(title, ours, "sklearn.metrics", theirs, 2)


if __name__ == "__main__":
    main()

"""The methods written plainly, one row and one group at a time, to check the kernels against."""

import math

import numpy as np


def softmax(scores):
    scores = np.exp(np.array(scores) - max(scores))
    return scores / scores.sum()


def _by_class(train, candidates):
    return [[row for row in train if row["code"] == code] for code in candidates]


def _size(rows):
    return sum(row["w"] for row in rows)


def _log(value):
    return math.log(value) if value > 0 else -math.inf


def _mean(rows, name):
    seen = [row for row in rows if row[name] is not None]
    return np.average([row[name] for row in seen], weights=[row["w"] for row in seen])


def freq(train, candidates, row):
    return softmax([_log(_size(rows)) for rows in _by_class(train, candidates)])


def lda(train, candidates, row, features):
    classes = _by_class(train, candidates)
    complete = [[r for r in rows if all(r[f] is not None for f in features)] for rows in classes]
    scatter = np.zeros((len(features), len(features)))
    for rows in complete:
        values = np.array([[r[f] for f in features] for r in rows], float)
        scatter += np.cov(values.T, aweights=[r["w"] for r in rows], ddof=0) * _size(rows)
    n_rows = sum(map(len, complete))
    covariance = scatter / sum(map(_size, complete)) * n_rows / (n_rows - len(classes))
    seen = [at for at, name in enumerate(features) if row[name] is not None]
    precision = np.linalg.inv(covariance[np.ix_(seen, seen)])
    gaps = [
        np.array([row[features[at]] - _mean(rows, features[at]) for at in seen]) for rows in classes
    ]
    return softmax(
        [
            _log(_size(rows)) - gap @ precision @ gap / 2
            for rows, gap in zip(classes, gaps, strict=True)
        ]
    )


def nb(train, candidates, row, features):
    def evidence(rows, name):
        seen = [r for r in rows if r[name] is not None]
        if not isinstance(row[name], float):
            return math.log(_size([r for r in seen if r[name] == row[name]]) / _size(seen) or 0.001)
        mean = _mean(seen, name)
        variance = sum(r["w"] * (r[name] - mean) ** 2 for r in seen) / _size(seen)
        variance *= len(seen) / (len(seen) - 1)
        return -(math.log(variance) + (row[name] - mean) ** 2 / variance) / 2

    present = [name for name in features if row[name] is not None]
    return softmax(
        [
            _log(_size(rows)) + sum(evidence(rows, f) for f in present)
            for rows in _by_class(train, candidates)
        ]
    )


def _vote(members, closeness, votes, k, candidates):
    """Give the k closest their votes; those tied for last share the places left."""
    closeness = np.round(closeness, 9)
    last = np.sort(closeness)[-min(k, len(members))]
    places = min(k, len(members)) - (closeness > last).sum()
    part = (closeness > last) + (closeness == last) * places / (closeness == last).sum()
    totals = [
        sum(p * v for p, v, m in zip(part, votes, members, strict=True) if m["code"] == c)
        for c in candidates
    ]
    return np.array(totals) / sum(totals)


def knn(train, candidates, row, features):
    if all(row[name] is None for name in features):
        return freq(train, candidates, row)
    members = [r for r in train if r["code"] in candidates]
    distance = np.zeros(len(members))
    for name in features:
        mean = _mean(members, name)
        squares = [
            {"w": r["w"], name: (r[name] - mean) ** 2} for r in members if r[name] is not None
        ]
        own, *others = (mean if r[name] is None else r[name] for r in [row, *members])
        distance += (np.array(others, float) - own) ** 2 / _mean(squares, name)
    return _vote(
        members,
        -distance,
        [r["w"] for r in members],
        min(10, math.ceil(len(members) / 4)),
        candidates,
    )


def skill_knn(train, candidates, row):
    own = set(row["skills"] or ())
    members = [r for r in train if r["code"] in candidates and own & set(r["skills"] or ())]
    if not members:
        return freq(train, candidates, row)
    similarity = [len(own & set(r["skills"])) / len(own | set(r["skills"])) for r in members]
    boost = [5 if row["sector"] and row["sector"] == r["sector"] else 1 for r in members]
    return _vote(
        members,
        similarity,
        np.prod([similarity, boost, [r["w"] for r in members]], axis=0),
        7,
        candidates,
    )


def centroid(train, candidates, row, distance, alpha=0.1, beta=50):
    """`train` has weights of mean 1."""
    vocabulary = sorted({skill for r in train for skill in r["skills"] or ()})

    def counts(rows):
        return np.array([_size([r for r in rows if s in (r["skills"] or ())]) for s in vocabulary])

    def norm(values):
        return values / values.sum()

    classes = _by_class(train, candidates)
    q = np.array([skill in (row["skills"] or ()) for skill in vocabulary], float)
    if not q.any():
        return freq(train, candidates, row)
    x = np.array([counts(rows) for rows in classes])
    n = [_size(rows) for rows in classes]
    df = counts(train)
    u, group, scores = norm(q), norm(x.sum(axis=0) + alpha), []
    for own, size in zip(x, n, strict=True):
        rest = sum(n) - size
        theta = (size * norm(own + alpha) + beta * group) / (size + beta)
        other = (rest * norm(x.sum(axis=0) - own + len(n) * alpha) + beta * group) / (rest + beta)
        middle = (u + theta) / 2

        def cosine(w, theta=theta):
            return (w * q) @ (w * theta) / np.linalg.norm(w * q) / np.linalg.norm(w * theta)

        similarity = {
            "multinomial_nb": q @ np.log(theta),
            "complement_nb": -q @ np.log(other),
            "bernoulli_nb": q @ np.log(theta) + (1 - q) @ np.log(1 - theta),
            "hellinger": np.sqrt(u * theta).sum(),
            "cosine": cosine(1),
            "dice": 2 * q @ theta / (q.sum() + 1),
            "l2": -np.linalg.norm(u - theta),
            "l1": -np.abs(u - theta).sum(),
            "chisq": -((u - theta) ** 2 / (u + theta)).sum(),
            "jsd": -(u[q > 0] @ np.log((u / middle)[q > 0]) + theta @ np.log(theta / middle)) / 2,
            "tfidf_cosine": cosine(np.log((1 + _size(train)) / (1 + df))),
            "balassa_cosine": cosine(df.sum() / df),
        }
        scores.append(math.log(size) + similarity[distance])
    return softmax(scores)

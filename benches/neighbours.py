"""How the time of `knn` and `skill_knn` grows with a group, and what a short search costs."""

import math
import warnings

import c2c_fast as c2c
from benches.harness import best_of
from benches.simulate import survey

N_GROUPS, N_QUERIES = 10, 10_000


def by_features(n_rows, limit):
    data = survey(n_rows, n_groups=N_GROUPS, n_codes=100, n_features=50, truth=True, seed=7)
    method, crosswalk = c2c.KNN(max_compared=limit), c2c.Crosswalk(data.links)
    model = c2c.Recoder(crosswalk=crosswalk, methods=method, features=data.features).fit(data.new)
    return model, data.old.head(N_QUERIES)


def by_skills(n_rows, limit):
    rows = c2c.datasets.postings(n_rows + N_QUERIES, 7, n_groups=N_GROUPS).rename({"code": "truth"})
    method = c2c.SkillKNN(max_compared=limit)
    model = c2c.Recoder("group", "truth", methods=method, skills="skills").fit(rows[N_QUERIES:])
    return model, rows[:N_QUERIES]


def measure(model, rows):
    accuracy = (model.predict(rows)["g_new_c2c"] == rows["truth"]).mean()
    return f"{best_of(lambda: model.predict(rows), 3) / N_QUERIES * 1e6:,.0f} µs | {accuracy:.1%}"


def main():
    warnings.simplefilter("ignore")
    print("| Method | Training rows | Time a row | Accuracy | Exact: time a row | Its accuracy |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, fit in (("`knn`, 50 features", by_features), ("`skill_knn`", by_skills)):
        for n_rows in (20_000, 80_000, 320_000):
            figures = (measure(*fit(n_rows, limit)) for limit in (c2c.KNN.max_compared, math.inf))
            print(f"| {name} | {n_rows:,} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()

"""Draw docs/speed.svg from the results that the other benchmarks left."""

import json
from pathlib import Path

import altair as alt

from benches.harness import RESULTS
from c2c_fast.evaluate.page import as_svg


def main():
    rows = [row for path in sorted(RESULTS.glob("*.json")) for row in json.loads(path.read_text())]
    rows = [
        row | {"met": row["speedup"] >= row["goal"]}
        for row in sorted(rows, key=lambda row: -row["speedup"])
    ]
    base = alt.Chart({"values": rows}).encode(
        y=alt.Y("job:N", sort=None, title=None, axis=alt.Axis(labelLimit=500))
    )
    axis = {
        "scale": alt.Scale(type="log", nice=False, padding=15),
        "title": "Times as fast (the tick is the goal)",
    }
    colour = alt.Color(
        "met:N",
        scale=alt.Scale(domain=[True, False], range=["#3b6ea8", "#d9730d"]),
        title="Goal met",
    )
    goals = base.mark_tick(color="#8a8f98").encode(x=alt.X("goal:Q", **axis))
    points = base.mark_point(filled=True, size=60, opacity=1).encode(x="speedup:Q", color=colour)
    chart = (goals + points).properties(width=380, height=alt.Step(17))
    (Path(__file__).parents[1] / "docs/speed.svg").write_text(as_svg(chart), encoding="utf-8")


if __name__ == "__main__":
    main()

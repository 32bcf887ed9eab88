"""The time of `auto`'s prior, beside one Polars join of a million rows with their candidates."""

import numpy as np
import polars as pl

import c2c_fast as c2c
from benches import peers
from benches.harness import Table, measure
from benches.simulate import survey

N_ROWS = 1_000_000


def join(n_rows):
    data = survey(n_rows)
    return lambda: peers.joined(data.links, data.old, data.new).collect(), len


def prior(n_links):
    """Fit on both waves' sums, so that no time goes into counting rows."""
    data = survey(N_ROWS, n_groups=n_links // 12, n_codes=n_links // 2, n_features=0)
    old, new = (wave.group_by("code").len() for wave in (data.old, data.new))
    recoder = c2c.Recoder(crosswalk=c2c.Crosswalk(data.links), weight="len")
    return lambda: recoder.fit(new, old), lambda model: model.notes[-1]


def published(n_links):
    link = np.arange(n_links)
    table = pl.DataFrame(
        {
            "old": link // 5,
            "new": (link + 2 * (link % 5)) % (n_links // 2),
            "share": (1 + link % 5) / 15,
        }
    )
    crosswalk = c2c.Crosswalk(table, share="share")

    def first_weights(model):
        return model.expand({"code": [0]})["wei_auto_c2c"].sort().to_list()

    return c2c.Recoder(crosswalk=crosswalk).fit, first_weights


def main():
    table = Table()
    small, large = (measure(prior, n_links) for n_links in (2_500, 25_000))
    assert "rows to be recoded" in small.answer
    table.within("The prior of 2,500 links", small, "a Polars join", measure(join, N_ROWS), 1)
    table.within("The prior of 25,000 links", large, "2,500 links", small, 10)
    few, many = (measure(published, n_links) for n_links in (500_000, 5_000_000))
    assert np.allclose(many.answer, np.arange(1, 6) / 15)
    table.within("Published shares of 5,000,000 links", many, "500,000 links", few, 15)


if __name__ == "__main__":
    main()

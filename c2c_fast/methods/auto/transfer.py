"""Whether evidence carries over to the rows to be recoded, and on what scale.

Those rows' groups are known. So training rows, drawn to match them by the prior, show what each
column should look like there, and how well it should tell the groups apart.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import FEATURES, Encoder
from c2c_fast.encoding.rows import LabelledRows, Values
from c2c_fast.errors import listed
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import owners, pick_random, ratio, sort_by_key
from c2c_fast.kernels.sparse import Tokens
from c2c_fast.kernels.tuning import interpolate
from c2c_fast.methods.auto.numbers import N_KNOTS, AnyRows, RankScale
from c2c_fast.methods.auto.profiles import Tokeniser
from c2c_fast.methods.base import Training
from c2c_fast.methods.scorer import Batch
from c2c_fast.methods.token_tables import Sparse, count_tokens, token_columns
from c2c_fast.priors.margins import Prior

_LEAST_ROWS, _COMPARED_ROWS = 50, 10_000
# A column is on another scale if most of it is out of range, or if both of its ends have moved the
# same way by this many standard deviations: about equally far, unless this share is out of range.
_LEAST_SHIFT, _OUT_OF_RANGE = 0.1, 0.1
_MOST_STRATA = 32
# A column does not hold if it says clearly less of the groups than this part of what it should.
_LEAST_SIGNAL = 0.35


@dataclass(frozen=True, eq=False)
class Adaptation:
    """Maps some numeric columns through `knots` to `values`, and makes some other ones constant."""

    numbers: Array
    knots: Array
    values: Array
    muted_levels: Array
    mutes_sector: bool
    in_raw: tuple[int, ...] = ()  # the places of the `numbers` in the raw field, if that is read

    def muted(self, encoder: Encoder) -> set[str]:
        """Return the columns that it makes constant."""
        places = {
            "numbers": self.numbers[~self.values.any(axis=1)],
            "levels": self.muted_levels,
            "sector": np.arange(int(self.mutes_sector)),
        }
        return {encoder[field].columns[at].name for field, own in places.items() for at in own}

    def __call__(self, rows: AnyRows) -> AnyRows:
        changed: dict[str, Values] = {}
        if len(self.numbers):
            changed["numbers"] = numbers = rows.numbers.copy()
            mapped = np.empty((len(rows), len(self.numbers)))
            interpolate(numbers.take(self.numbers, axis=1), self.knots, self.values, mapped)
            numbers[:, self.numbers] = mapped
            if self.in_raw and rows.fields["raw"].width:
                columns = zip(map(str, self.in_raw), mapped.T, strict=True)
                changed["raw"] = rows.fields["raw"].with_columns(
                    itertools.starmap(pl.Series, columns)
                )
        if len(self.muted_levels):
            changed["levels"] = levels = rows.levels.copy()
            levels[:, self.muted_levels] = np.minimum(levels[:, self.muted_levels], 0)
        if self.mutes_sector:
            changed["sector"] = np.minimum(rows.sector, 0)
        return rows.with_fields(**changed)


@dataclass(frozen=True, eq=False)
class Transfer:
    """What to do to the training rows, and to the rows that are scored. None is nothing."""

    of_training: Adaptation | None = None
    of_rows: Adaptation | None = None
    mutes_skills: bool = False


def _pick_by_weight(weight: Array) -> Array:
    """Return the places of as many equal rows as the weighted ones are worth."""
    n_rows = round(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0
    steps = (np.arange(n_rows) + 0.5) / n_rows * weight.sum()
    return np.asarray(np.searchsorted(np.cumsum(weight), steps))


def _draw_like(
    group: Array, pool: LabelledRows, links: Links, prior: Prior, random: np.random.Generator
) -> tuple[Array, LabelledRows]:
    """Draw for each group a class by the prior, and a row of it. Also say which groups got one."""
    order, start = sort_by_key(pool.label, links.n_classes)
    batch, pair = Batch(links, group, lambda: pool, group), np.empty(len(group), np.int64)
    pick_random(batch.per_pair(prior.probability), batch.start, random.random(len(group)), pair)
    label = links.label[batch.link_at(pair)]
    size = np.diff(start)[label]
    drawn = np.flatnonzero(size)
    reached = np.append(0, np.cumsum(pool.weight[order]))
    first, end = start[label[drawn]], start[label[drawn] + 1]
    place = np.searchsorted(reached, random.uniform(reached[first], reached[end]), "right") - 1
    return drawn, pool.take(order[place.clip(first, end - 1)])


def _match_strata(like: LabelledRows, rows: LabelledRows, numbers: Sequence[int]) -> LabelledRows:
    """Rake rows to others' levels and some of their numbers, since a subgroup shifts the rest."""
    strata: list[Sequence[Array]] = list(zip(like.levels.T, rows.levels.T, strict=True))
    for at in numbers:
        values = like.numbers[:, at], rows.numbers[:, at]
        edges = np.unique(np.quantile(np.nan_to_num(values[0]), np.linspace(0, 1, 11)[1:-1]))
        strata.append(tuple(np.where(np.isnan(own), -1, np.digitize(own, edges)) for own in values))
    strata = [(own + 1, other + 1) for own, other in strata if own.max() < _MOST_STRATA]
    weight = np.ones(len(like))
    for own, other in strata * 3:
        have = np.bincount(own, weight, _MOST_STRATA + 1)
        wanted = np.bincount(other, minlength=len(have))[: len(have)]
        if wanted[1:].any():  # Missing values, in stratum 0, say nothing of who the rows are.
            factor = (wanted + 0.5) / wanted[1:].sum() / (have + 0.5) * have[1:].sum()
            weight *= np.where(own > 0, factor[own], 1)
    return like.take(_pick_by_weight(weight))


def _is_rescaled(values: Array, expected: Array, is_one_population: bool) -> bool:
    """Tell a change of scale, which moves both ends, from a subgroup, which cuts one off."""
    # Zero stays zero on most scales, and would hold one end still.
    values, expected = (np.sort(each[(each != 0) & ~np.isnan(each)]) for each in (values, expected))
    if min(len(values), len(expected)) < _LEAST_ROWS:
        return False
    outside = float(np.mean((values < expected[0]) | (values > expected[-1])))
    if outside > 0.5 or not is_one_population:
        return outside > 0.5
    normal, ends = NormalDist(), np.array([0.05, 0.95])

    def scores(sample: Array) -> Array:
        at = sample[(ends * len(sample)).astype(np.intp)]
        ranks = np.searchsorted(expected, at, "left") + np.searchsorted(expected, at, "right")
        return np.array([normal.inv_cdf(each) for each in (ranks + 1) / (2 * len(expected) + 2)])

    shift = scores(values) - scores(expected)
    least, most = np.sort(np.abs(shift))
    is_clear = least > max(_LEAST_SHIFT, 6 / np.sqrt(min(len(values), len(expected))))
    return bool(
        is_clear and shift.prod() > 0 and least > (0.15 if outside > _OUT_OF_RANGE else 0.4) * most
    )


def _match_ranks(values: Array, expected: Array) -> tuple[Array, Array]:
    """Return knots among the values, and the expected values of the same ranks."""
    own = RankScale.of(values[:, None])
    ranks = [NormalDist().cdf(score) for score in own.scores[0]]
    return own.knots[0], np.nanquantile(expected, ranks, method="inverted_cdf")


def _signal(
    tokens: Tokens, group: Array, profile: Sparse, usual: Array, sizes: tuple[int, ...]
) -> Array:
    """Return, per column, how much better tokens fit their own group than another.

    That is its mean and its standard error, and then how varied the column is.
    """
    row, column = owners(tokens.start), token_columns(sizes)
    cell = row.astype(np.intp) * len(sizes) + column[tokens.ids]
    own, other = (
        np.log1p(ratio(profile[each[row], tokens.ids], usual[tokens.ids]))
        if len(row)
        else row * 0.0
        for each in (group, np.roll(group, 1))
    )
    gain = np.bincount(cell, own - other, len(group) * len(sizes)).reshape(len(group), -1)
    counts = np.bincount(tokens.ids, minlength=len(column)) / len(group)
    present = np.bincount(column, counts, len(sizes))
    variety = present - ratio(np.bincount(column, counts**2, len(sizes)), present)
    return np.array([gain.mean(axis=0), gain.std(axis=0) / np.sqrt(len(group)), variety])


def _fails(
    tokeniser: Tokeniser,
    learnt: LabelledRows,
    like: LabelledRows,
    rows: LabelledRows,
    links: Links,
    prior: Prior,
) -> Array:
    """Tell which of a tokeniser's columns say too little of the `rows`' groups."""
    from scipy.sparse import csr_array

    sizes = tokeniser.sizes
    if not sum(sizes) or len(rows) < _LEAST_ROWS or not len(learnt):
        return np.zeros(len(sizes), bool)
    counts = count_tokens(tokeniser(learnt), sum(sizes), learnt, links.n_classes)
    weight = np.bincount(learnt.label, learnt.weight, links.n_classes)
    mixing = ratio(prior.probability, weight[links.label]), (links.group, links.label)
    profile = csr_array(mixing, (links.n_groups, links.n_classes)) @ counts
    profile.sort_indices()
    usual = counts.sum(axis=0) / weight.sum()
    (due, due_error, due_variety), (found, error, variety) = (
        _signal(tokeniser(own), rows.label, profile, usual, sizes) for own in (like, rows)
    )
    # Where a column hardly varies, as in a wave of one sex, it can say little of anything.
    room = np.minimum(ratio(variety, due_variety), 1)
    least = _LEAST_SIGNAL * room**2 * (due - 2 * due_error)
    return np.asarray((room > 0.5) & (least > 0) & (found + 2 * error < least))


def _find_scales(
    rows: LabelledRows, like: LabelledRows, is_one_population: bool
) -> dict[int, tuple[Array, Array]]:
    """Return a map for each number whose shift the other columns do not explain."""

    def rescaled(like: LabelledRows, columns: Iterable[int]) -> list[int]:
        return [
            at
            for at in columns
            if _is_rescaled(rows.numbers[:, at], like.numbers[:, at], is_one_population)
        ]

    every = range(rows.numbers.shape[1])
    if shifted := rescaled(like, every):
        matched = _match_strata(like, rows, [at for at in every if at not in shifted])
        like = matched if len(matched) >= 2 * _LEAST_ROWS else like
    return {
        at: _match_ranks(rows.numbers[:, at], like.numbers[:, at]) for at in rescaled(like, shifted)
    }


def check_transfer(
    training: Training, prior: Prior, sample: LabelledRows, fold: Array, is_one_population: bool
) -> Transfer:
    """Compare a sample of the training rows with the rows to be recoded, and note what differs."""
    if not training.encoder.only((*FEATURES, "skills", "sector")).columns:
        return Transfer()
    rows = training.others(_COMPARED_ROWS)
    if rows is None or len(rows) < _LEAST_ROWS:
        return Transfer()
    rows = rows.take(_pick_by_weight(rows.weight))
    links, encoder, random = training.links, training.encoder, np.random.default_rng(training.seed)
    numbers, levels = (encoder[name].columns for name in FEATURES)
    raw = [column.name for column in encoder["raw"].columns]

    def adaptation(
        maps: Mapping[int, tuple[Array, Array]], muted: Sequence[int] = ()
    ) -> Adaptation:
        knots, values = (
            np.array([own[at] for own in maps.values()]).reshape(-1, N_KNOTS) for at in (0, 1)
        )
        in_raw = tuple(raw.index(numbers[at].name) for at in maps) if raw else ()
        of_levels = np.array([at for at in muted if at < len(levels)], np.int32)
        return Adaptation(
            np.array(list(maps), np.int32),
            knots,
            values,
            of_levels,
            len(of_levels) < len(muted),
            in_raw,
        )

    drawn, like = _draw_like(rows.label, sample, links, prior, random)
    maps = _find_scales(rows.take(drawn), like, is_one_population)

    drawn, like = _draw_like(
        rows.label, sample.take(np.flatnonzero(fold < 2)), links, prior, random
    )
    learnt = sample.take(np.flatnonzero(fold >= 2)[: 2 * len(rows)])
    scale = RankScale.of(learnt.numbers)
    learnt, like, rows = map(scale.rescale, (learnt, like, adaptation(maps)(rows.take(drawn))))
    fails, skills_fail = (
        _fails(Tokeniser.of(encoder, of_skills), learnt, like, rows, links, prior)
        for of_skills in (False, True)
    )
    others, of_numbers = np.split(fails, [len(fails) - len(numbers)])
    constant = {
        at: (np.zeros(N_KNOTS), np.zeros(N_KNOTS)) for at in np.flatnonzero(of_numbers).tolist()
    }
    columns = (*levels, *encoder["sector"].columns, *numbers, *encoder["skills"].columns)
    muted = [
        own.name for own, is_muted in zip(columns, [*fails, *skills_fail], strict=False) if is_muted
    ]
    if rescaled := [numbers[at].name for at in maps if at not in constant]:
        training.margins.note(
            f"In the rows to be recoded, {listed(rescaled)} is on another scale, so auto goes by "
            "its ranks there. Fit again for rows on any other scale. If these rows are a subgroup "
            "on the same scale, say so with Auto(drift=math.inf)."
        )
    if muted:
        training.margins.note(
            f"In the rows to be recoded, {listed(muted)} does not go with the codes as it does in "
            "training, so auto leaves it out."
        )
    muted_others = np.flatnonzero(others).tolist()
    return Transfer(
        adaptation(constant, muted_others) if fails.any() else None,
        adaptation(maps | constant, muted_others) if maps or fails.any() else None,
        bool(skills_fail.any()),
    )

"""Kernels over sparse tables of tokens: skills, levels and sectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array, kernel
from c2c_fast.kernels.pairs import Pairs, offsets, ranges

# Families of centroid rule, by what one of the row's skills adds to the similarity.
LINEAR, LOG, LOG_ODDS, ROOT, ABSOLUTE, CHI_SQUARE, JENSEN_SHANNON = range(7)
_CLIP = 2.0**-52
_INTERCEPT_FREEDOM = 0.25


class Tokens(NamedTuple):
    """A set of small integers per row: row `r` has `ids[start[r]:start[r + 1]]`."""

    start: Array
    ids: Array
    n_unknown: Array  # per row: its further distinct tokens, which training never saw

    @property
    def sizes(self) -> Array:
        return np.diff(self.start)


def stack_tokens(parts: Sequence[Tokens]) -> Tokens:
    """Put the rows of some parts one after another."""
    sizes, ids, n_unknown = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("sizes", "ids", "n_unknown")
    )
    return Tokens(offsets(sizes), ids, n_unknown)


def join_tokens(parts: Sequence[Tokens], n_tokens: Sequence[int]) -> Tokens:
    """Give each row its tokens of all parts, whose vocabularies are numbered in turn."""
    start = offsets(np.sum([part.sizes for part in parts], axis=0))
    ids, cursor = np.empty(start[-1], np.int32), start[:-1].copy()
    for at, part in enumerate(parts):
        ids[ranges(cursor, part.start)] = part.ids + sum(n_tokens[:at])
        cursor += part.sizes
    return Tokens(start, ids, np.array([part.n_unknown for part in parts]).sum(0, np.int32))


class TokenTable(NamedTuple):
    """Token `t` has the entries `entry_start[t]:entry_start[t + 1]`, in order of their owner.

    An owner is a link or a training row. A group's are consecutive, so its entries are one run.
    """

    entry_start: Array
    owner: Array
    value: Array


class TokenTerm(NamedTuple):
    """For each token of a row, a link scores its `base` for the token's column, plus any entry."""

    table: TokenTable
    column: Array  # per token
    base: Array  # columns × links


class Profiles(NamedTuple):
    """A centroid rule's skill profiles: θ = (own count, group's count, 1) · `blend`."""

    counts: TokenTable
    blend: Array  # 3 × links
    emphasis: Array  # per skill: the square of its weight


class LogisticCases(NamedTuple):
    """The rows that a regression learns from, which it visits in an `order`."""

    order: Array
    tokens: Tokens
    pairs: Pairs
    true_link: Array
    cost: Array
    emphasis: Array  # A token's value in a row is its emphasis times the row's scale.
    scale: Array


@kernel
def keep_known(rows: Tokens, n_known: int, n_all: int) -> int:
    """Drop repeated, null (-1) and unknown tokens in place, and return how many are left."""
    start, tokens, n_unknown = rows
    last_row = np.empty(n_all, np.int64)
    last_row[:] = -1
    read, kept = 0, 0
    for row in range(len(n_unknown)):
        unknown, end = 0, start[row + 1]
        for position in range(read, end):
            token = tokens[position]
            if token >= 0 and last_row[token] != row:
                last_row[token] = row
                unknown += token >= n_known
                tokens[kept] = token
                kept += token < n_known
        read, start[row + 1], n_unknown[row] = end, kept, unknown
    return kept


@kernel
def sum_tokens(
    rows: Tokens,
    weight: Array,
    order: Array,
    class_start: Array,
    n_tokens: int,
    start: Array,
    ids: Array,
    counts: Array,
) -> None:
    """Write the compressed rows of a matrix of classes by tokens, from rows in `order` of class."""
    token_start, tokens, _ = rows
    sums, n_kept = np.zeros(n_tokens), 0
    for own in range(len(class_start) - 1):
        first = n_kept
        for place in range(class_start[own], class_start[own + 1]):
            row = order[place]
            if weight[row] > 0:
                for at in range(np.uint64(token_start[row]), np.uint64(token_start[row + 1])):
                    token = np.uint32(tokens[at])
                    ids[np.uint64(n_kept)] = token
                    n_kept += int(sums[token] == 0)
                    sums[token] += weight[row]
        for entry in range(first, n_kept):
            counts[entry] = sums[ids[entry]]
            sums[ids[entry]] = 0.0
        start[own + 1] = n_kept


@kernel
def _find_run(owner: Array, low: int, high: int, first: int, last: int) -> tuple[int, int]:
    """Return the entries within `low:high` whose owner is in `first:last`."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (owner[low + half - 1] < first)
        size -= half
    low += size == 1 and owner[low] < first
    end = low
    while end < high and owner[end] < last:
        end += 1
    return low, end


def add_term(
    term: TokenTerm, order: Array, rows: Tokens, pairs: Pairs, power: float, out: Array
) -> None:
    """Add the scores of the rows in `order`, each times its number of tokens to a `power`."""
    scale = np.maximum(rows.sizes, 1.0) ** power
    if term.base.any():
        _add_bases(term, order, rows, pairs, scale, out)
    add_entries(term.table, order, rows, pairs, scale, out)


@kernel
def add_dense(
    scores: Array, chosen: Array, rows: Tokens, pairs: Pairs, scale: Array, out: Array
) -> None:
    """Do as `add_term` does, from a matrix of tokens by links, with a `scale` for each size."""
    token_start, tokens, _ = rows
    first, start = pairs
    for row in range(len(chosen)):
        if chosen[row]:
            low, high = np.uint64(token_start[row]), np.uint64(token_start[row + 1])
            link, pair, factor = np.uint64(first[row]), np.uint64(start[row]), scale[high - low]
            for slot in range(np.uint64(start[row + 1] - start[row])):
                total = 0.0
                for at in range(low, high):
                    total += scores[np.uint32(tokens[at]), link + slot]
                out[pair + slot] += factor * total


@kernel
def _add_bases(
    term: TokenTerm, order: Array, rows: Tokens, pairs: Pairs, scale: Array, out: Array
) -> None:
    _, column, base = term
    token_start, tokens, _ = rows
    first, start = pairs
    for row in order:
        scores, low, high = out[start[row] : start[row + 1]], token_start[row], token_start[row + 1]
        is_one = len(base) == 1  # Then all tokens have the same base.
        factor = scale[row] * (high - low if is_one else 1)
        for token in tokens[low : min(low + 1, high) if is_one else high]:
            own = base[column[token], first[row] :]
            for slot in range(len(scores)):
                scores[slot] += factor * own[slot]


@kernel
def add_entries(
    table: TokenTable, order: Array, rows: Tokens, pairs: Pairs, scale: Array, out: Array
) -> None:
    """Add the entries of the tokens of the rows in `order`, times each row's `scale`.

    Rows of one group should come together, since a token's run is then looked for only once.
    """
    entry_start, owner, value = table
    token_start, tokens, _ = rows
    first, start = pairs
    runs = np.zeros((len(entry_start) - 1, 2), np.uint32)
    found_for = np.full(len(runs), -1, np.int64)
    for row in order:
        link, size, factor = first[row], start[row + 1] - start[row], scale[row]
        shift, span = start[row] - link, link << 24 | size
        for at in range(token_start[row], token_start[row + 1]):
            token = np.uint32(tokens[np.uint64(at)])
            if found_for[token] != span:
                found_for[token] = span
                runs[token, 0], runs[token, 1] = _find_run(
                    owner, entry_start[token], entry_start[token + 1], link, link + size
                )
            for entry in range(runs[token, 0], runs[token, 1]):
                out[np.uint64(shift + owner[entry])] += factor * value[entry]


@kernel
def sum_runs(table: TokenTable, link_group: Array, out: Array) -> None:
    """Write, for each entry, the sum of its token's entries in its group."""
    entry_start, owner, value = table
    for token in range(len(entry_start) - 1):
        low, end = entry_start[token], entry_start[token + 1]
        while low < end:
            high, total = low, 0.0
            while high < end and link_group[owner[high]] == link_group[owner[low]]:
                total += value[high]
                high += 1
            out[low:high] = total
            low = high


@kernel
def fit_logistic(
    cases: LogisticCases, log_prior: Array, n_epochs: int, table: TokenTable, intercept: Array
) -> None:
    """Fit a ridge logistic regression whose coefficients are the table's entries.

    The coefficients are kept equal to the sum of `cost` × token × residual, and each visit moves a
    row's residuals part of the way to their current value: dual coordinate ascent, which needs no
    learning rate.
    """
    order, (token_start, tokens, _), (first, start), true_link, cost, emphasis, scale = cases
    entry_start, owner, value = table
    low, high = np.empty(len(tokens), np.uint32), np.empty(len(tokens), np.uint32)
    residual, buffer = np.zeros(start[-1], np.float32), np.empty(len(log_prior))
    for epoch in range(n_epochs):
        for row in order:
            link, own = first[row], residual[start[row] : start[row + 1]]
            change = buffer[: len(own)]
            places = range(np.uint64(token_start[row]), np.uint64(token_start[row + 1]))
            top, total = -np.inf, 0.0
            for slot in range(len(own)):
                change[slot] = log_prior[link + slot] + intercept[link + slot]
            for at in places:
                if epoch == 0:
                    low[at], high[at] = _find_run(
                        owner,
                        entry_start[tokens[at]],
                        entry_start[tokens[at] + 1],
                        link,
                        link + len(own),
                    )
                factor = scale[row] * emphasis[np.uint32(tokens[at])]
                for entry in range(low[at], high[at]):
                    change[np.uint32(owner[entry] - link)] += factor * value[entry]
            for slot in range(len(own)):
                top = max(top, change[slot])
            for slot in range(len(own)):
                change[slot] = np.exp(change[slot] - top)
                total += change[slot]
            # Shorter steps in later epochs settle the noise of the visiting order.
            step = 1 / (1 + min(cost[row], 2.5 + cost[row] / 2) + epoch / 2)
            for slot in range(len(own)):
                move = step * ((link + slot == true_link[row]) - change[slot] / total - own[slot])
                own[slot] += move
                change[slot] = cost[row] * move
                intercept[link + slot] += _INTERCEPT_FREEDOM * change[slot]
            for at in places:
                factor = scale[row] * emphasis[np.uint32(tokens[at])]
                for entry in range(low[at], high[at]):
                    value[entry] += factor * change[np.uint32(owner[entry] - link)]


@kernel
def _fill_profile(
    owner: Array, count: Array, low: int, high: int, link: int, blend: Array, theta: Array
) -> None:
    """Write one skill's θ for a group: `blend` weighs (own count, group's count, 1) per link."""
    in_group = 0.0
    for entry in range(low, high):
        in_group += count[entry]
    of_group, constant = blend[1, link:], blend[2, link:]
    for slot in range(len(theta)):
        theta[slot] = of_group[slot] * in_group + constant[slot]
    for entry in range(low, high):
        theta[owner[entry] - link] += blend[0, owner[entry]] * count[entry]


@kernel
def _vocabulary_term(family: int, theta: float) -> float:
    if family == LINEAR:
        return theta * theta
    return float(np.log1p(-min(max(theta, _CLIP), 1 - _CLIP)))


@kernel
def sum_vocabulary(
    family: int, profiles: Profiles, link_group: Array, link_start: Array, out: Array
) -> None:
    """Write each link's sum over all skills of emphasis · θ² (LINEAR) or ln(1 − θ) (LOG_ODDS).

    θ is the same for every skill that a group never saw, so only the others are visited.
    """
    (entry_start, owner, count), blend, emphasis = profiles
    unseen, buffer = np.empty(len(out)), np.empty(len(out))
    total = emphasis.sum()
    for link in range(len(out)):
        unseen[link] = _vocabulary_term(family, blend[2, link])
        out[link] = total * unseen[link]
    for skill in range(len(emphasis)):
        low, end = entry_start[skill], entry_start[skill + 1]
        while low < end:
            group = link_group[owner[low]]
            link, last, high = link_start[group], link_start[group + 1], low
            while high < end and owner[high] < last:
                high += 1
            theta = buffer[: last - link]
            sums = out[link:]
            usual = unseen[link:]
            _fill_profile(owner, count, low, high, link, blend, theta)
            for slot in range(len(theta)):
                sums[slot] += emphasis[skill] * (
                    _vocabulary_term(family, theta[slot]) - usual[slot]
                )
            low = high


@kernel
def _skill_term(family: int, theta: float, u: float) -> float:
    """What a skill that the row has adds, beyond what it would add if the row lacked it."""
    if family == LINEAR:
        return theta
    if family == LOG:
        return float(np.log(theta))
    if family == LOG_ODDS:
        clipped = min(max(theta, _CLIP), 1 - _CLIP)
        return float(np.log(clipped / (1 - clipped)))
    if family == ROOT:
        return float(np.sqrt(u * theta))
    if family == ABSOLUTE:
        return abs(u - theta) - theta
    if family == CHI_SQUARE:
        return (u - theta) ** 2 / (u + theta) - theta
    return float(u * np.log(2 * u / (u + theta)) + theta * np.log(theta / (u + theta))) / 2


@kernel
def sum_row_skills(
    family: int,
    profiles: Profiles,
    order: Array,
    rows: Tokens,
    pairs: Pairs,
    out: Array,
    length: Array,
) -> None:
    """Add up each pair's emphasised terms of the row's skills, and each row's emphasis."""
    (entry_start, owner, count), blend, emphasis = profiles
    token_start, tokens, _ = rows
    first, start = pairs
    buffer = np.empty(blend.shape[1])
    for row in order:
        skills = tokens[token_start[row] : token_start[row + 1]]
        sums, link = out[start[row] : start[row + 1]], first[row]
        theta, length[row] = buffer[: len(sums)], 0.0
        for skill in skills:
            length[row] += emphasis[skill]
            low, high = _find_run(
                owner, entry_start[skill], entry_start[skill + 1], link, link + len(sums)
            )
            _fill_profile(owner, count, low, high, link, blend, theta)
            for slot in range(len(sums)):
                sums[slot] += emphasis[skill] * _skill_term(family, theta[slot], 1 / len(skills))

"""Kernels over sparse tables of tokens: skills, levels and sectors.

Row `r` has the tokens `tokens[token_start[r]:token_start[r + 1]]`. A table lists for token `t`
the entries `entry_start[t]:entry_start[t + 1]`, in ascending order of their `owner`, which is a
link or a training row. A group's owners are consecutive, so its entries for a token are one run.
"""

import numpy as np

from c2c_fast.kernels import Array, kernel

# Families of centroid rule, by what one of the row's skills adds to the similarity.
LINEAR, LOG, LOG_ODDS, ROOT, ABSOLUTE, CHI_SQUARE, JENSEN_SHANNON = range(7)
_CLIP = 2.0**-52
_INTERCEPT_FREEDOM = 0.25


@kernel
def keep_known(start: Array, tokens: Array, n_known: int, n_all: int, n_distinct: Array) -> int:
    """Drop repeated, null (-1) and unknown tokens in place, and return how many are left.

    `n_distinct` gets each row's number of distinct tokens, the unknown ones included.
    """
    last_row = np.empty(n_all, np.int64)
    last_row[:] = -1
    read, kept = 0, 0
    for row in range(len(n_distinct)):
        distinct, end = 0, start[row + 1]
        for position in range(read, end):
            token = tokens[position]
            if token >= 0 and last_row[token] != row:
                last_row[token] = row
                distinct += 1
                tokens[kept] = token
                kept += token < n_known
        read, start[row + 1], n_distinct[row] = end, kept, distinct
    return kept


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


@kernel
def add_entries(
    order: Array,
    token_start: Array,
    tokens: Array,
    first: Array,
    start: Array,
    entry_start: Array,
    owner: Array,
    value: Array,
    field: Array,
    base: Array,
    power: float,
    out: Array,
) -> None:
    """For each of a row's tokens, add its field's `base` and the table's entry to each pair.

    A row's additions are multiplied by its number of tokens to the given `power`.
    """
    for row in order:
        scores, link = out[start[row] : start[row + 1]], first[row]
        scale = max(token_start[row + 1] - token_start[row], 1) ** power if power else 1.0
        for token in tokens[token_start[row] : token_start[row + 1]]:
            own = base[field[token], link:]
            for slot in range(len(scores)):
                scores[slot] += scale * own[slot]
            low, high = _find_run(
                owner, entry_start[token], entry_start[token + 1], link, link + len(scores)
            )
            for entry in range(low, high):
                scores[owner[entry] - link] += scale * value[entry]


@kernel
def sum_runs(entry_start: Array, owner: Array, value: Array, link_group: Array, out: Array) -> None:
    """Write, for each entry, the sum of its token's entries in its group."""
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
    order: Array,
    token_start: Array,
    tokens: Array,
    first: Array,
    start: Array,
    true_link: Array,
    cost: Array,
    log_prior: Array,
    entry_start: Array,
    owner: Array,
    n_epochs: int,
    value: Array,
    intercept: Array,
) -> None:
    """Fit a ridge logistic regression whose coefficients are the table's entries.

    A row's tokens have the value 1 / √(their number). The coefficients are kept equal to the sum
    of `cost` × token × residual, and each visit moves a row's residuals part of the way to their
    current value: dual coordinate ascent, which needs no learning rate.
    """
    low = np.empty(len(tokens), np.int64)
    high = np.empty(len(tokens), np.int64)
    residual, buffer = np.zeros(start[-1]), np.empty(len(log_prior))
    for epoch in range(n_epochs):
        for row in order:
            link, own = first[row], residual[start[row] : start[row + 1]]
            change = buffer[: len(own)]
            places = range(token_start[row], token_start[row + 1])
            scale, top, total = 1 / np.sqrt(max(len(places), 1)), -np.inf, 0.0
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
                for entry in range(low[at], high[at]):
                    change[owner[entry] - link] += scale * value[entry]
            for slot in range(len(own)):
                top = max(top, change[slot])
            for slot in range(len(own)):
                change[slot] = np.exp(change[slot] - top)
                total += change[slot]
            # Shorter steps in later epochs settle the noise of the visiting order.
            step = 1 / (1 + cost[row] + epoch / 2)
            for slot in range(len(own)):
                move = step * ((link + slot == true_link[row]) - change[slot] / total - own[slot])
                own[slot] += move
                change[slot] = cost[row] * move
                intercept[link + slot] += _INTERCEPT_FREEDOM * change[slot]
            for at in places:
                for entry in range(low[at], high[at]):
                    value[entry] += scale * change[owner[entry] - link]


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
    family: int,
    emphasis: Array,
    entry_start: Array,
    owner: Array,
    count: Array,
    link_group: Array,
    link_start: Array,
    blend: Array,
    out: Array,
) -> None:
    """Write each link's sum over all skills of emphasis · θ² (LINEAR) or ln(1 − θ) (LOG_ODDS).

    θ is the same for every skill that a group never saw, so only the others are visited.
    """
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
    emphasis: Array,
    order: Array,
    token_start: Array,
    tokens: Array,
    first: Array,
    start: Array,
    entry_start: Array,
    owner: Array,
    count: Array,
    blend: Array,
    out: Array,
    length: Array,
) -> None:
    """Add up each pair's emphasised terms of the row's skills, and each row's emphasis."""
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


@kernel
def vote_by_jaccard(
    order: Array,
    token_start: Array,
    tokens: Array,
    n_distinct: Array,
    sector: Array,
    first: Array,
    last: Array,
    start: Array,
    entry_start: Array,
    owner: Array,
    member_size: Array,
    member_sector: Array,
    member_slot: Array,
    member_weight: Array,
    k: int,
    boost: float,
    out: Array,
) -> None:
    """Add the votes of each row's `k` most similar training rows among `first:last`.

    Training rows that tie for the last places share them equally.
    """
    widest = 0
    for row in order:
        widest = max(widest, last[row] - first[row])
    shared, met = np.zeros(widest, np.int32), np.empty(widest, np.int32)
    similarity, top = np.empty(widest), np.empty(min(k, widest))
    for row in order:
        base, n_met = first[row], 0
        for skill in tokens[token_start[row] : token_start[row + 1]]:
            low, high = _find_run(
                owner, entry_start[skill], entry_start[skill + 1], base, last[row]
            )
            for entry in range(low, high):
                member = owner[entry] - base
                if shared[member] == 0:
                    met[n_met] = member
                    n_met += 1
                shared[member] += 1
        if n_met == 0:
            continue
        places = min(k, n_met)
        top[:places] = 0.0
        for i in range(n_met):
            common, shared[met[i]] = shared[met[i]], 0
            similarity[i] = common / (n_distinct[row] + member_size[base + met[i]] - common)
            if similarity[i] > top[places - 1]:
                place = places - 1
                while place > 0 and top[place - 1] < similarity[i]:
                    top[place] = top[place - 1]
                    place -= 1
                top[place] = similarity[i]
        least, n_tied, places_left = top[places - 1], 0, places
        for i in range(n_met):
            n_tied += similarity[i] == least
            places_left -= similarity[i] > least
        for i in range(n_met):
            if similarity[i] >= least:
                member = base + met[i]
                vote = similarity[i] * member_weight[member]
                if similarity[i] == least:
                    vote *= places_left / n_tied
                if sector[row] >= 0 and sector[row] == member_sector[member]:
                    vote *= boost
                out[start[row] + member_slot[member]] += vote

"""The search for the training rows whose skills are most like a row's own."""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array, kernel
from c2c_fast.kernels.sparse import Tokens

# Counting so many entries of the index takes no longer than comparing two rows.
_ENTRIES_PER_ROW = 4


class Postings(NamedTuple):
    """Training rows by their skills. Those of model `m` are `start[m]:start[m + 1]`."""

    start: Array
    entry_start: Array
    owner: Array
    n_skills: Array
    sector: Array
    slot: Array  # the place of the row's code among the candidates
    weight: Array


class SkillQueries(NamedTuple):
    """Rows in search of neighbours, each among those of its `model`."""

    order: Array
    skills: Tokens
    sector: Array
    model: Array
    start: Array  # of their pairs


class Search(NamedTuple):
    """The settings of a search, and the training rows' skills row by row."""

    k: int
    boost: float
    max_compared: int
    skill_start: Array
    skills: Array


@kernel
def _first_from(owner: Array, low: int, high: int, least: int) -> int:
    """Return the first entry within `low:high` whose owner is at least `least`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if owner[middle] < least else (low, middle)
    return low


@kernel
def _meet_all(runs: Array, owner: Array, base: int, shared: Array, met: Array) -> int:
    """Count the skills shared with every owner in the runs. Return how many were `met`."""
    n_met = 0
    for run in range(len(runs)):
        for entry in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
            member = np.uint32(owner[entry] - base)
            met[np.uint32(n_met)] = member
            n_met += int(shared[member] == 0)
            shared[member] += 1
    return n_met


@kernel
def _meet_by_rarest(
    runs: Array, owner: Array, base: int, most: int, shared: Array, met: Array
) -> int:
    """Meet about `most` owners: all of the shortest runs, then as many of each other run."""
    sizes, n_met, shorter = runs[:, 1] - runs[:, 0], 0, 0
    while n_met < most:
        shortest, n_left = 0, 0
        for size in sizes:
            if size > shorter:
                shortest = min(size, shortest) if n_left else size
                n_left += 1
        if n_left == 0:
            break
        is_last = shortest > most - n_met
        n_taken = -((n_met - most) // n_left) if is_last else shortest
        for run in range(len(runs)):
            if sizes[run] == shortest or (is_last and sizes[run] > shorter):
                for step in range(n_taken):  # Evenly, since owners are in order of their class.
                    member = owner[runs[run, 0] + step * sizes[run] // n_taken] - base
                    met[n_met] = member
                    n_met += int(shared[member] == 0)
                    shared[member] = 1
        if is_last:
            break
        shorter = shortest
    return n_met


@kernel
def _find_last_place(similarity: Array, top: Array) -> tuple[float, float]:
    """Return the least similarity that is among the `top`, and the vote's share at that level."""
    top[:] = 0.0
    for value in similarity:
        if value > top[-1]:
            place = len(top) - 1
            while place > 0 and top[place - 1] < value:
                top[place] = top[place - 1]
                place -= 1
            top[place] = value
    least, n_tied, places_left = top[-1], 0, len(top)
    for value in similarity:
        n_tied += value == least
        places_left -= value > least
    return least, places_left / n_tied


@kernel
def vote_by_jaccard(queries: SkillQueries, postings: Postings, search: Search, out: Array) -> None:
    """Add the votes of each row's `k` most similar training rows. Ties share the last places."""
    order, (token_start, tokens, n_unknown), sector, model, start = queries
    bounds, entry_start, owner, member_size, member_sector, member_slot, member_weight = postings
    k, boost, max_compared, skill_start, member_skills = search
    widest, longest = 0, 0
    for row in order:
        widest = max(widest, bounds[model[row] + 1] - bounds[model[row]])
        longest = max(longest, token_start[row + 1] - token_start[row])
    shared, met = np.zeros(widest, np.int32), np.empty(widest + 1, np.int32)
    similarity, top = np.empty(widest), np.empty(min(k, widest))
    all_runs, is_own = np.empty((longest, 2), np.int64), np.zeros(len(entry_start), np.int8)
    for row in order:
        base, last = bounds[model[row]], bounds[model[row] + 1]
        skills = tokens[token_start[row] : token_start[row + 1]]
        runs, n_entries = all_runs[: len(skills)], 0
        for at in range(len(skills)):
            end = entry_start[skills[at] + 1]
            runs[at, 0] = _first_from(owner, entry_start[skills[at]], end, base)
            runs[at, 1] = _first_from(owner, runs[at, 0], end, last)
            n_entries += runs[at, 1] - runs[at, 0]
        if min(last - base, n_entries // _ENTRIES_PER_ROW) <= max_compared:
            n_met = _meet_all(runs, owner, base, shared, met)
        else:
            n_met = _meet_by_rarest(runs, owner, base, max_compared, shared, met)
            for skill in skills:
                is_own[skill] = 1
            for member in met[:n_met]:
                common, first = 0, base + member
                for at in range(np.uint64(skill_start[first]), np.uint64(skill_start[first + 1])):
                    common += is_own[np.uint32(member_skills[at])]
                shared[member] = common
            for skill in skills:
                is_own[skill] = 0
        if n_met == 0:
            continue
        size = len(skills) + n_unknown[row]
        for i in range(n_met):
            common, shared[met[i]] = shared[met[i]], 0
            similarity[i] = common / (size + member_size[base + met[i]] - common)
        least, share = _find_last_place(similarity[:n_met], top[: min(k, n_met)])
        for i in range(n_met):
            if similarity[i] >= least:
                member = base + met[i]
                vote = similarity[i] * member_weight[member]
                if similarity[i] == least:
                    vote *= share
                if sector[row] >= 0 and sector[row] == member_sector[member]:
                    vote *= boost
                out[start[row] + member_slot[member]] += vote

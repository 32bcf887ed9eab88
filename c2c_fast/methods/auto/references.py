"""Match text to the codes' titles and examples, which needs no labelled rows.

A row's group is known, so its text should fit its own candidates better than the codes next to
them. How much better shows how far to trust the match. A row with one candidate shows it best.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.encoding.words import Lexicon
from c2c_fast.errors import counted
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import Pairs, offsets, owners, ranges, safe_log, softmax
from c2c_fast.methods.auto.text import TextEvidence, cosine_table
from c2c_fast.methods.base import Training
from c2c_fast.methods.scorer import Batch
from c2c_fast.methods.token_tables import Sparse, as_sparse, as_table, count_tokens
from c2c_fast.priors.margins import Prior

_DECOYS = 3  # on each side of a group's own links
_FACTORS = np.linspace(0, 2, 21)
# The factor before the rows are seen, and how many of them that guess is worth.
_USUAL_FACTOR, _GUESS_ROWS = 1.0, 4
_ROUNDS, _DAMPING = 15, 0.7
# Decoys are less alike than true rivals, and shares fitted to the rows themselves flatter them.
_CAUTION = 0.75
_ALIKE = 0.5  # the score from which a row counts as matched in full
_MOST_PAIRS = 1 << 22

# Per column of text: the scores that titles and examples give, by their name in the notes.
References = list[dict[str, TextEvidence]]
COSINE, MODEL = "a match of titles or examples", "a model of the examples"


def match_references(training: Training, column: int, lexicon: Lexicon) -> TextEvidence | None:
    """Return the cosine of a row with each code's title and examples, which weigh the same."""
    links, profiles = training.links, list[Sparse]()
    n_codes = len(links.targets) + 1
    if links.targets.titles is not None:
        titles = lexicon.encode(links.targets.titles.extend_constant(None, 1))
        profiles.append(as_sparse(titles, len(lexicon)))
    if (examples := training.examples) is not None:
        profiles.append(count_tokens(examples.texts[column], len(lexicon), examples, n_codes))
    if not any(own.nnz for own in profiles):
        return None
    lengths = (np.sqrt(own.power(2) @ lexicon.idf**2 + 1e-9) for own in profiles)
    both: Sparse = sum(
        own.multiply(1 / size[:, None]).tocsr() for own, size in zip(profiles, lengths, strict=True)
    )
    table = cosine_table(as_table(both[links.code]), lexicon, len(links))
    return TextEvidence(column, lexicon, table, np.zeros(len(links)))


def match_text(
    training: Training, prior: Prior, references: References, chosen: list[Array], most_rows: int
) -> tuple[Prior, tuple[TextEvidence, ...]]:
    """Go by titles and examples on the chosen links, as far as the rows to recode bear them out."""
    links, rows = training.links, training.others(most_rows)
    rows = None if rows is None else _within_bounds(rows, links)
    # Several columns say much the same.
    n_columns = sum(own.sizes.any() for own in rows.texts) if rows else len(references)
    texts, factors = [], []
    for own, mask in zip(references, chosen, strict=True):
        if own and mask.any():
            factor = _weigh_match(own[COSINE], rows, links) if rows else _USUAL_FACTOR
            # A model of the examples has its own scale.
            part, factor = (own[MODEL], min(factor, 1)) if MODEL in own else (own[COSINE], factor)
            factors.append(factor / math.sqrt(max(n_columns, 1)))
            texts.append(part.within(mask))

    def weighted(caution: float) -> tuple[TextEvidence, ...]:
        both = zip(texts, factors, strict=True)
        return tuple(TextEvidence.summed([own], [caution * f]) for own, f in both if f)

    judged = "Rows with text in `apply_to` would measure that factor."
    if rows:
        prior, n_matched = _estimate_shares(prior, weighted(1), rows, training)
        judged = (
            f"Of {counted(len(rows), 'row')} with text that it was measured on, {n_matched:,} "
            "are like a candidate that needs it."
        )
    training.margins.note(
        f"auto starts from {prior.origin}. Where training rows with text are few or none, it "
        "matches the text to the codes' titles or examples "
        f"(factor {', '.join(f'{own:.2f}' for own in factors)}). {judged}"
    )
    return prior, weighted(_CAUTION)


def _weigh_match(match: TextEvidence, rows: LabelledRows, links: Links) -> float:
    """Return the factor with which the match best tells the rows' own candidates from decoys."""
    tokens = rows.texts[match.column]
    first = np.maximum(links.start[rows.label] - _DECOYS, 0)
    size = np.minimum(links.start[rows.label + 1] + _DECOYS, len(links) - 1) - first
    pairs, scores = Pairs(first, offsets(size)), np.zeros(size.sum())
    match.add_tokens(tokens, np.arange(len(rows)), pairs, scores)
    row, code = owners(pairs.start), links.code[ranges(first, pairs.start)]
    is_own = links.find(rows.label[row], code) >= 0
    weight = rows.weight / rows.weight.mean()

    def fit(factor: float) -> float:
        on_own = np.bincount(row, softmax(factor * scores, pairs.start) * is_own, len(rows))
        return float(weight @ np.log(on_own + 1e-6) - _GUESS_ROWS * (factor - _USUAL_FACTOR) ** 2)

    return float(max(_FACTORS, key=fit))


def _estimate_shares(
    prior: Prior, evidence: Sequence[TextEvidence], rows: LabelledRows, training: Training
) -> tuple[Prior, int]:
    """Let the rows' text move the shares, as far as counts leave them open. Count the matches."""
    links = training.links
    batch = Batch(links, rows.label, lambda: rows, rows.label)
    scores = np.zeros(batch.start[-1])
    for own in evidence:
        own.add(batch, rows, batch.size > 1, scores)
    # A row that is like no candidate may well differ from those that are, so it stays put.
    likeness = np.repeat(np.maximum.reduceat(scores, batch.start[:-1]), batch.size) / _ALIKE
    n_matched = int(np.count_nonzero(likeness[batch.start[:-1]] >= 1))
    if training.margins.share is not None:
        return prior, n_matched
    scores += batch.per_pair(prior.log)
    weight = np.repeat(rows.weight / rows.weight.mean(), batch.size)
    # A counted row is worth ten whose code is guessed.
    worth = (links.size + 10 * links.sum_by_group(training.margins.counts))[links.group]
    moved = np.zeros(len(links))
    for _ in range(_ROUNDS):
        probability = softmax(scores + likeness.clip(0, 1) * batch.per_pair(moved), batch.start)
        guessed = np.bincount(batch.link, probability * weight, len(links))
        moved = _DAMPING * safe_log(worth + guessed / (prior.probability + 1e-300))
    return replace(prior, probability=softmax(prior.log + _CAUTION * moved, links.start)), n_matched


def _within_bounds(rows: LabelledRows, links: Links) -> LabelledRows:
    """Take the first rows that have text, up to a number of pairs."""
    has_text = np.flatnonzero(sum(own.sizes + own.n_unknown for own in rows.texts))
    n_pairs = np.cumsum(links.size[rows.label[has_text]] + 2 * _DECOYS)
    return rows.take(has_text[n_pairs <= _MOST_PAIRS])

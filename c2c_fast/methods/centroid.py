"""The twelve rules that compare a row's skills with each candidate's smoothed profile."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.rows import Rows, Tokens
from c2c_fast.errors import MethodError, require_choice, require_number
from c2c_fast.kernels import Array, sparse
from c2c_fast.methods.base import (
    AdditiveScorer,
    Batch,
    Method,
    Term,
    number_groups,
    ratio,
    safe_log,
)
from c2c_fast.methods.token_tables import (
    TokenTable,
    TokenTerm,
    count_tokens,
    fields_of,
    skill_counts,
)
from c2c_fast.methods.training import Training
from c2c_fast.parallel.threads import map_in_threads
from c2c_fast.persistence.arrays import require, require_array
from c2c_fast.priors.rules import PriorScorer

# A fixed number, so that the order of the sums does not depend on the threads.
_SKILL_RANGES = 16
# Each rule, and the family of the term that one of a row's skills adds to it.
DISTANCES = {
    "multinomial_nb": sparse.LOG,
    "complement_nb": sparse.LOG,
    "bernoulli_nb": sparse.LOG_ODDS,
    "hellinger": sparse.ROOT,
    "cosine": sparse.LINEAR,
    "l2": sparse.LINEAR,
    "l1": sparse.ABSOLUTE,
    "chisq": sparse.CHI_SQUARE,
    "jsd": sparse.JENSEN_SHANNON,
    "dice": sparse.LINEAR,
    "tfidf_cosine": sparse.LINEAR,
    "balassa_cosine": sparse.LINEAR,
}


@dataclass(frozen=True)
class Centroid(Method):
    """Score = `prior_weight` · ln(class size) + similarity of skills + sector term.

    Parameters
    ----------
    distance
        One of the twelve rules.
    prior_weight
        The weight of the class's size. 0 leaves the skills to decide alone.
    smooth_alpha
        Added to every count of a skill or a sector.
    shrink_beta
        The class size at which a profile is half its own and half its group's. With ``math.inf``
        every rule picks the group's largest class.
    """

    reads = ("skills", "sector")
    needs = ("skills",)
    distance: str = "cosine"
    prior_weight: float = 1
    smooth_alpha: float = 0.1
    shrink_beta: float = 50

    def __post_init__(self) -> None:
        require_choice("distance", self.distance, DISTANCES)
        require_number("prior_weight", self.prior_weight)
        require_number("smooth_alpha", self.smooth_alpha, ends="()")
        require_number("shrink_beta", self.shrink_beta, ends="[]")

    @property
    def name(self) -> str:
        return self.distance

    def fit(self, training: Training) -> "CentroidScorer":
        size, alpha, beta = training.link_weight, self.smooth_alpha, self.shrink_beta
        prior = np.where(size > 0, self.prior_weight * safe_log(size + (size == 0)), -np.inf)
        is_trained = training.link_has_model | (training.links.size[training.links.group] == 1) & (
            size > 0
        )
        return CentroidScorer(
            np.where(is_trained, prior, safe_log(training.freq)),
            number_groups(training.has_model),
            self.distance,
            training.once(_profiles),
            training.once(_blend, self.distance == "complement_nb", alpha, beta),
            training.once(_emphasis, self.distance),
            training.once(_vocabulary_sum, self.distance, alpha, beta),
            training.once(_sector_term, alpha) if training.encoder.sector else None,
        )

    def verify(self, training: Training, sample: Batch) -> None:
        """Confirm that infinite shrinkage reduces this rule to the group's largest class."""
        limit = replace(self, shrink_beta=math.inf, prior_weight=1).fit(training)
        modal = PriorScorer(training.freq)
        chosen = sample.best(replace(limit, sector=None))
        largest = sample.best(modal)
        shares = sample.scored(modal).probability
        # Weighted sizes that differ only by rounding may fall either way.
        gap = shares[largest] - shares[chosen]
        wrong = (chosen != largest) & ~(training.is_weighted & (gap < 1e-9))
        if wrong.any():
            raise MethodError(
                f"The modal check failed for {self.distance!r}: with infinite shrinkage it must "
                f"pick each group's largest class, but did not for {wrong.sum()} of {len(wrong)} "
                "rows. No figures are reported. Reinstall c2c_fast, and report it if it recurs."
            )


def _profiles(training: Training) -> TokenTable:
    return TokenTable.by_link(training.once(skill_counts), training.links)


def _blend(training: Training, is_complement: bool, alpha: float, beta: float) -> Array:
    """Return the weights, per link, with which θ = (own count, group's count, 1) · weights."""
    links, n_skills = training.links, len(training.encoder.skill_names)

    def in_group(values: Array) -> Array:
        return np.asarray(links.sum_by_group(values)[links.group])

    size = training.link_weight
    mass = training.once(skill_counts).sum(axis=1)[links.label]
    own = np.ones(len(links))
    of_group = np.zeros(len(links))
    constant = np.full(len(links), alpha)
    prior = ratio(np.array([[0.0], [1.0], [alpha]]), in_group(mass) + alpha * n_skills)
    if is_complement:
        own, of_group, constant = -own, own, alpha * in_group((size > 0).astype(np.float64))
        size, mass = in_group(size) - size, in_group(mass) - mass
    trust = ratio(size, size + beta)
    profile = ratio(np.stack([own, of_group, constant]), mass + constant * n_skills)
    return np.asarray(trust * profile + (1 - trust) * prior)


def _emphasis(training: Training, distance: str) -> Array:
    """Return the square of each skill's weight."""
    if distance not in ("tfidf_cosine", "balassa_cosine"):
        return np.ones(len(training.encoder.skill_names))
    frequency = training.once(skill_counts).sum(axis=0)
    if distance == "tfidf_cosine":
        return np.asarray(np.log((1 + training.class_weight.sum()) / (1 + frequency)) ** 2)
    return np.asarray((frequency.sum() / frequency) ** 2)


def _vocabulary_sum(training: Training, distance: str, alpha: float, beta: float) -> Array:
    """Return, per link, the part of a rule that runs over all skills and not just a row's."""
    links = training.links
    if distance not in ("bernoulli_nb", "l2") and not distance.endswith("cosine"):
        return np.zeros(len(links))
    table = training.once(_profiles)
    emphasis = training.once(_emphasis, distance)
    blend = training.once(_blend, False, alpha, beta)

    def sum_skills(part: int) -> Array:
        first, last = (end * len(emphasis) // _SKILL_RANGES for end in (part, part + 1))
        out = np.empty(len(links))
        sparse.sum_vocabulary(
            DISTANCES[distance], emphasis[first:last], table.entry_start[first:], table.owner,
            table.value, links.group, links.start, blend, out,
        )  # fmt: skip
        return out

    return np.asarray(np.sum(list(map_in_threads(sum_skills, range(_SKILL_RANGES))), axis=0))


def _sector_tokens(rows: Rows, n_sectors: int) -> Tokens:
    return Tokens.of_columns(rows.sector[:, None], [n_sectors])


def _sector_term(training: Training, alpha: float) -> TokenTerm:
    n_sectors = len(training.encoder.sector_names)
    n_classes = training.links.n_classes
    counts = training.summed(
        lambda rows: count_tokens(_sector_tokens(rows, n_sectors), n_sectors, rows, n_classes)
    )
    table = TokenTable.by_link(counts, training.links)
    base = np.log(alpha / (training.link_weight + alpha * max(n_sectors, 1)))
    return TokenTerm(
        replace(table, value=np.log1p(table.value / alpha)), fields_of((n_sectors,)), base[None]
    )


@dataclass(frozen=True, eq=False)
class CentroidScorer(AdditiveScorer):
    """A fitted `Centroid`. Rules share their `profiles`, which are sparse counts."""

    complexity: ClassVar[int] = 2
    label: ClassVar[str] = "centroid"
    distance: str
    profiles: TokenTable
    blend: Array
    emphasis: Array
    vocabulary_sum: Array
    sector: TokenTerm | None

    @property
    def reads(self) -> tuple[str, ...]:
        return Centroid.reads

    def has_evidence(self, rows: Rows) -> Array:
        return rows.skills.sizes > 0

    def terms(self) -> dict[str, Term]:
        return {"similarity": self._add_similarity, "sector": self._add_sector}

    def _add_sector(self, batch: Batch, chosen: Array, out: Array) -> None:
        if self.sector is not None:
            tokens = _sector_tokens(batch.rows, len(self.sector.field))
            self.sector.add(tokens, np.flatnonzero(chosen), batch, out)

    def _add_similarity(self, batch: Batch, chosen: Array, out: Array) -> None:
        skills, table = batch.rows.skills, self.profiles
        sums, length = np.zeros(len(out)), np.ones(len(batch))
        sparse.sum_row_skills(
            DISTANCES[self.distance], self.emphasis, batch.by_group(chosen),
            skills.start, skills.ids, batch.first, batch.start,
            table.entry_start, table.owner, table.value, self.blend, sums, length,
        )  # fmt: skip
        similarity = self._finish(
            sums, np.repeat(length, batch.size), batch.per_pair(self.vocabulary_sum)
        )
        np.add(out, similarity, out=out, where=np.repeat(chosen, batch.size))

    def _finish(self, sums: Array, length: Array, rest: Array) -> Array:
        """Combine the sums over a row's skills, its squared `length` and the `rest` of the rule."""
        match self.distance:
            case "multinomial_nb" | "hellinger" | "bernoulli_nb":
                return np.asarray(sums + rest)
            case "complement_nb":
                return -sums
            case "dice":
                return np.asarray(2 * sums / (length + 1))
            case "l2":
                return np.asarray(-np.sqrt(np.maximum((1 - 2 * sums) / length + rest, 0)))
            case "l1" | "chisq":
                return -1 - sums
            case "jsd":
                return -math.log(2) / 2 - sums
            case _:
                return ratio(sums, np.sqrt(length * rest))

    def check(self, links: Links, encoder: Encoder) -> None:
        super().check(links, encoder)
        require(self.distance in DISTANCES, "an unknown rule")
        self.profiles.check(len(encoder.skill_names), len(links))
        require_array(self.blend, np.float64, 3, len(links))
        require_array(self.emphasis, np.float64, len(encoder.skill_names))
        require_array(self.vocabulary_sum, np.float64, len(links))
        if self.sector is not None:
            self.sector.check(links, len(encoder.sector_names))

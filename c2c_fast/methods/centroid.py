"""The twelve rules that compare a row's skills with each candidate's smoothed profile."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from c2c_fast.encoding.fields import TOKENS
from c2c_fast.encoding.rows import Rows, as_tokens
from c2c_fast.errors import MethodError, require_choice, require_number
from c2c_fast.kernels import Array, sparse
from c2c_fast.kernels.pairs import ratio, safe_log, softmax
from c2c_fast.kernels.sparse import Profiles, Tokens, TokenTable, TokenTerm, add_term
from c2c_fast.methods.base import Method, Training, number_models
from c2c_fast.methods.scorer import AdditiveEvidence, Batch, Evidence, Scorer, Term
from c2c_fast.methods.token_tables import count_tokens, skill_counts, table_by_link, token_columns
from c2c_fast.parallel.threads import map_in_threads
from c2c_fast.priors.margins import Prior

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

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> train = {"code": ["cook", "coder"], "skills": [["soup", "cake"], ["sql"]]}
    >>> method = c2c.Centroid("multinomial_nb", shrink_beta=0)
    >>> model = c2c.Recoder(None, skills="skills", methods=method).fit(train)
    >>> model.predict({"skills": [["cake"]]})["g_new_c2c"].item()
    'cook'
    """

    reads = (*TOKENS, "sector")
    needs = TOKENS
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

    def fit(self, training: Training) -> Scorer:
        links, size = training.links, training.link_weight
        own = np.where(size > 0, self.prior_weight * safe_log(size + (size == 0)), -np.inf)
        is_trained = training.has_model[links.group] | (links.size[links.group] == 1) & (size > 0)
        log_weight = np.where(is_trained, own, training.prior("freq").log)
        prior = Prior(softmax(log_weight.copy(), links.start), log_weight)
        return training.scorer(self._evidence(training, with_sector=True), prior)

    def _evidence(self, training: Training, with_sector: bool) -> Evidence:
        rule = self.distance, self.smooth_alpha, self.shrink_beta
        has_sector = with_sector and training.encoder["sector"].columns
        return CentroidEvidence(
            number_models(training.has_model),
            self.distance,
            _profiles(training, *rule),
            training.once(_vocabulary_sum, *rule),
            training.once(_sector_term, self.smooth_alpha) if has_sector else None,
        )

    def verify(self, training: Training, sample: Batch) -> None:
        """Confirm that infinite shrinkage reduces this rule to the group's largest class."""
        limit = replace(self, shrink_beta=math.inf)._evidence(training, with_sector=False)
        modal = Scorer(training.prior("freq"))
        chosen = sample.best(replace(modal, evidence=limit))
        largest = sample.best(modal)
        shares = sample.predicted(modal).probability
        # Weighted sizes that differ only by rounding may fall either way.
        gap = shares[largest] - shares[chosen]
        wrong = (chosen != largest) & ~(training.is_weighted & (gap < 1e-9))
        if wrong.any():
            raise MethodError(
                f"The modal check failed for {self.distance!r}: with infinite shrinkage it must "
                f"pick each group's largest class, but did not for {wrong.sum()} of {len(wrong)} "
                "rows. No figures are reported. Reinstall c2c_fast, and report it if it recurs."
            )


def _counts(training: Training) -> TokenTable:
    return table_by_link(training.once(skill_counts), training.links)


def _profiles(training: Training, distance: str, alpha: float, beta: float) -> Profiles:
    blend = training.once(_blend, distance == "complement_nb", alpha, beta)
    return Profiles(training.once(_counts), blend, training.once(_emphasis, distance))


def _blend(training: Training, is_complement: bool, alpha: float, beta: float) -> Array:
    """Return the weights, per link, with which θ = (own count, group's count, 1) · weights."""
    links, n_skills = training.links, training.encoder.n_tokens(*TOKENS)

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
    own_share = ratio(size, size + beta)
    profile = ratio(np.stack([own, of_group, constant]), mass + constant * n_skills)
    return np.asarray(own_share * profile + (1 - own_share) * prior)


def _emphasis(training: Training, distance: str) -> Array:
    """Return the square of each skill's weight."""
    if distance not in ("tfidf_cosine", "balassa_cosine"):
        return np.ones(training.encoder.n_tokens(*TOKENS))
    frequency = training.once(skill_counts).sum(axis=0)
    if distance == "tfidf_cosine":
        return np.asarray(np.log((1 + training.class_weight.sum()) / (1 + frequency)) ** 2)
    return np.asarray((frequency.sum() / frequency) ** 2)


def _vocabulary_sum(training: Training, distance: str, alpha: float, beta: float) -> Array:
    """Return, per link, the part of a rule that runs over all skills and not just a row's."""
    links = training.links
    if distance not in ("bernoulli_nb", "l2") and not distance.endswith("cosine"):
        return np.zeros(len(links))
    counts, blend, emphasis = _profiles(training, distance, alpha, beta)

    def sum_skills(part: int) -> Array:
        first, last = (end * len(emphasis) // _SKILL_RANGES for end in (part, part + 1))
        out = np.empty(len(links))
        own = Profiles(
            counts._replace(entry_start=counts.entry_start[first:]), blend, emphasis[first:last]
        )
        sparse.sum_vocabulary(DISTANCES[distance], own, links.group, links.start, out)
        return out

    return np.asarray(np.sum(list(map_in_threads(sum_skills, range(_SKILL_RANGES))), axis=0))


def _sector_tokens(rows: Rows, n_sectors: int) -> Tokens:
    return as_tokens(rows.sector[:, None], [n_sectors])


def _sector_term(training: Training, alpha: float) -> TokenTerm:
    n_sectors = training.encoder.n_tokens("sector")
    n_classes = training.links.n_classes
    counts = training.summed(
        lambda rows: count_tokens(_sector_tokens(rows, n_sectors), n_sectors, rows, n_classes)
    )
    table = table_by_link(counts, training.links)
    base = np.log(alpha / (training.link_weight + alpha * max(n_sectors, 1)))
    return TokenTerm(
        table._replace(value=np.log1p(table.value / alpha)), token_columns((n_sectors,)), base[None]
    )


@dataclass(frozen=True, eq=False)
class CentroidEvidence(AdditiveEvidence):
    """The similarity of skills by one rule. Rules share their profiles' sparse counts."""

    label: ClassVar[str] = "centroid"
    distance: str
    profiles: Profiles
    vocabulary_sum: Array
    sector: TokenTerm | None

    @property
    def reads(self) -> tuple[str, ...]:
        return Centroid.reads

    def is_in(self, rows: Rows) -> Array:
        return rows.tokens.sizes > 0

    def terms(self) -> dict[str, Term]:
        return {"similarity": self._add_similarity, "sector": self._add_sector}

    def _add_sector(self, batch: Batch, chosen: Array, out: Array) -> None:
        if self.sector is not None:
            tokens = _sector_tokens(batch.rows, len(self.sector.column))
            add_term(self.sector, np.flatnonzero(chosen), tokens, batch.pairs, 0.0, out)

    def _add_similarity(self, batch: Batch, chosen: Array, out: Array) -> None:
        family, order = DISTANCES[self.distance], batch.by_group(chosen)
        sums, length = np.zeros(len(out)), np.ones(len(batch))
        sparse.sum_row_skills(
            family, self.profiles, order, batch.rows.tokens, batch.pairs, sums, length
        )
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

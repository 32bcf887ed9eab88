"""What is known of the links without evidence, and the prior that is made of it."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.levels import Parents
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import safe_log
from c2c_fast.parallel.threads import cached
from c2c_fast.priors.uncertainty import N_DRAWS, Posterior
from c2c_fast.priors.waves import Wave

# Draws of a share are skewed as a Gamma of at most this relative variance is.
_MOST_SKEWED = 4.0


@dataclass(frozen=True, eq=False)
class Prior:
    """Each link's share of its group."""

    probability: Array
    # The logarithms that evidence adds to, if a method states them up to a constant per group.
    log_weight: Array | None = None
    posterior: Posterior | None = None
    # Per group: the chance that a row's true code is among the candidates, if they were learnt.
    coverage: Array | None = None
    origin: str = ""  # in words, for the notes of a fit
    _errors: list[Array] = field(default_factory=list, init=False)

    @cached
    def log(self) -> Array:
        return safe_log(self.probability) if self.log_weight is None else self.log_weight

    def errors(self, links: Links) -> Array:
        """Return draws of each share's relative error, as links by draws; NaN if it is unknown."""
        if self.posterior is None:
            unknown = np.where(links.size[links.group] > 1, np.nan, 0).astype(np.float32)
            return np.broadcast_to(unknown[:, None], (len(links), N_DRAWS))
        if not self._errors:
            errors = self.posterior.draw_errors()
            common = links.sum_by_group(errors * self.probability[:, None])
            self._errors.append((errors - common[links.group]).astype(np.float32))
        return self._errors[0]

    def redrawn(self, links: Links, draw: int) -> "Prior":
        """Return shares that might be the true ones: a draw of the errors, made positive."""
        errors = self.errors(links)
        variance = np.einsum("ij,ij->i", errors, errors, dtype=np.float64) / N_DRAWS
        damping = _MOST_SKEWED / np.maximum(variance, _MOST_SKEWED)
        # Wilson and Hilferty's cube turns a normal draw into a Gamma one.
        root = 1 - variance * damping / 9 + errors[:, draw] * np.sqrt(damping) / 3
        return Prior(
            links.shares(self.probability * np.maximum(root, 0.01) ** 3), coverage=self.coverage
        )


@dataclass(frozen=True, eq=False)
class Margins:
    """The counts and shares that priors are made from."""

    links: Links
    sources: Wave | None  # by group: the rows to be recoded
    targets: Wave | None  # by code: the training rows that have only the wanted code
    dual: Wave | None  # by link: the training rows that have both codes
    given: Wave | None  # by code: the user's `counts`
    share: Array | None  # per link, from the crosswalk
    is_share_reversed: bool  # It is the share of the link's code, and not of its group.
    are_links_learnt: bool
    notes: list[str]
    parents: Parents | None = None  # With them, `share` is of the detailed links only.

    @property
    def by_code(self) -> Wave | None:
        """What the simple rules count by code. Learnt links go by their own rows alone."""
        return self.given or (None if self.are_links_learnt else self.targets)

    @cached
    def counts(self) -> Array:
        """Per link: the user's own counts, or else its code's and its own training rows."""
        by_code = self.by_code
        counts = np.zeros(len(self.links)) if by_code is None else by_code.rows[self.links.code]
        if self.given or not self.dual:
            return counts
        own, parents = self.dual.rows, self.parents
        if parents is not None:
            own = own + parents.inherit(own[parents.own_link])
            own[parents.own_link] = self.dual.rows[parents.own_link]
        return np.asarray(counts + own)

    @cached
    def groups(self) -> pl.DataFrame:
        """The table of groups, with the counts and the baselines."""
        return self.links.with_counts(self.counts)

    def note(self, text: str) -> None:
        """Leave the user a remark, once."""
        if text not in self.notes:
            self.notes.append(text)

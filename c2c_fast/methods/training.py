"""What methods learn from: counts, and sums over the training rows, each taken once."""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import sort_by_key
from c2c_fast.methods.base import Method, Scorer, safe_log
from c2c_fast.parallel.partitions import Partitions
from c2c_fast.parallel.threads import cached

Result = TypeVar("Result")


@dataclass(eq=False)
class Training:
    """The training rows of one fit. Weights have mean 1, and rows of weight 0 are left out."""

    links: Links
    encoder: Encoder
    parts: Partitions  # of LabelledRows
    class_rows: Array
    class_weight: Array
    given_counts: Array | None  # per link, from the user
    source_counts: Array | None  # per group, in the rows to be recoded
    share: Array | None  # per link, from the crosswalk
    seed: int
    is_weighted: bool
    # True under cross-validation with a crosswalk, which takes the frequency prior as the truth.
    assumes_freq: bool = False
    notes: list[str] = field(default_factory=list)
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, make: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return `make(self, *arguments)`, which all methods of this fit share."""
        if (make, arguments) not in self._memo:
            self._memo[make, arguments] = make(self, *arguments)
        result: Result = self._memo[make, arguments]
        return result

    def fit(self, method: Method) -> Scorer:
        """Fit a method, unless an equal one has been fitted."""
        return self.once(_fit, method)

    def summed(self, take: Callable[[LabelledRows], Result]) -> Result:
        """Take sums from each part of the rows, and add them with `+`."""
        total: Result = self.parts.reduce(take, operator.add)
        return total

    def note(self, text: str) -> None:
        """Leave the user a remark, once."""
        if text not in self.notes:
            self.notes.append(text)

    @cached
    def rows(self) -> LabelledRows:
        """All the rows, in order of class and then content, whatever order they came in."""
        rows = LabelledRows.concat(self.parts.collect())
        order = np.argsort(rows.content_keys())
        return rows.take(order[sort_by_key(rows.label[order], 0)[0]])

    @cached
    def link_weight(self) -> Array:
        return np.asarray(self.class_weight[self.links.label])

    @property
    def counts(self) -> Array:
        """Per link: the user's own counts, or else the training weight."""
        return self.link_weight if self.given_counts is None else self.given_counts

    @cached
    def freq(self) -> Array:
        return self.links.shares(self.counts)

    @cached
    def has_model(self) -> Array:
        """Whether each group has two trained classes to tell apart. The others take `freq`."""
        return self.links.count_by_group(self.link_weight > 0) > 1

    @cached
    def link_has_model(self) -> Array:
        return np.asarray(self.has_model[self.links.group])

    @cached
    def log_prior(self) -> Array:
        """The log of the training shares where there is a model, and of `freq` elsewhere."""
        shares = self.links.shares(self.link_weight)
        return safe_log(np.where(self.link_has_model, shares, self.freq))


def _fit(training: Training, method: Method) -> Scorer:
    return method.fit(training)

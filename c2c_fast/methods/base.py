"""A `Method` is settings that learn a `Scorer` from one fit's `Training`."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import sort_by_key
from c2c_fast.methods.scorer import Batch, Evidence, Scorer
from c2c_fast.parallel.partitions import InMemory, Partitions
from c2c_fast.parallel.threads import cached
from c2c_fast.priors.margins import Margins, Prior
from c2c_fast.priors.parents import fit_with_parents
from c2c_fast.priors.rules import FREQUENCY_RULES, Rule
from c2c_fast.priors.waves import Scale, Wave

Result = TypeVar("Result")


class Method(ABC):
    """The settings of a method. Subclasses are frozen dataclasses: equal ones are fitted once."""

    # The fields that it uses, where they have columns.
    reads: ClassVar[tuple[str, ...]] = ()
    # The arguments of `Recoder` of which it needs at least one.
    needs: ClassVar[tuple[str, ...]] = ()
    # Whether it is fitted on the rows themselves, and not on sums that merge.
    needs_rows: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str:
        """The name in results, unless the user gives another."""

    @abstractmethod
    def fit(self, training: "Training") -> Scorer:
        """Learn from the training rows."""

    def fields(self, features: Sequence[str]) -> tuple[str, ...]:
        """Return the fields that it uses when these features are named."""
        return self.reads

    def components(self) -> list["Method"]:
        """Return the methods that do its work: itself, unless it combines others."""
        return [self]

    def verify(self, training: "Training", sample: Batch) -> None:  # noqa: B027
        """Raise if a self-check fails. `evaluate` calls this before it reports the method."""


@dataclass(frozen=True)
class PriorOnly(Method):
    """A prior with no evidence, which gives every row of a group the same probabilities."""

    rule: str

    @property
    def name(self) -> str:
        return self.rule

    def fit(self, training: "Training") -> Scorer:
        return Scorer(training.prior(self.rule))


@dataclass(eq=False)
class Training:
    """The training rows of one fit. Weights have mean 1, and rows of weight 0 are left out."""

    margins: Margins
    rules: Mapping[str, Rule]
    class_rows: Array
    class_weight: Array
    encoder: Encoder
    parts: Partitions  # of LabelledRows
    seed: int
    is_weighted: bool
    # A sample of so many rows to be recoded, each with its group as its label, if there are any.
    others: Callable[[int], LabelledRows | None] = lambda _: None
    examples: LabelledRows | None = None  # Texts that each have a code as their label.
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def links(self) -> Links:
        return self.margins.links

    def on_rows(self, rows: LabelledRows) -> "Training":
        """Return a training on some of the rows alone."""
        n_rows, weight = (
            np.bincount(rows.label, own, self.links.n_classes) for own in (None, rows.weight)
        )
        wave, is_dual = Wave.of(weight, Scale()), self.links.dual_coded
        targets, dual = (None, wave) if is_dual else (wave, None)
        margins = replace(
            self.margins, sources=None, targets=targets, dual=dual, given=None, notes=[]
        )
        return Training(
            margins,
            self.rules,
            n_rows,
            weight,
            self.encoder,
            InMemory([rows]),
            self.seed,
            self.is_weighted,
        )

    def on_examples(self) -> "Training":
        """Return a training on the examples alone, with their own frequencies as its prior."""
        rows, links = self.examples, self.links
        assert rows is not None
        if links.dual_coded:  # An example then stands for every link to its code.
            by_code = replace(links, dual_coded=False)
            member, link = by_code.memberships(rows.label, np.ones(links.n_groups, bool))
            rows = rows.take(member).with_fields(label=link)
        own = self.on_rows(rows)
        return replace(own, rules=FREQUENCY_RULES, encoder=self.encoder.only(["text"]))

    def once(self, make: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return `make(self, *arguments)`, which all methods of this fit share."""
        if (make, arguments) not in self._memo:
            self._memo[make, arguments] = make(self, *arguments)
        result: Result = self._memo[make, arguments]
        return result

    def prior(self, rule: str, *settings: Hashable) -> Prior:
        """Return the prior of one of the `rules`."""
        return self.once(_make_prior, rule, *settings)

    def fit(self, method: Method) -> Scorer:
        """Fit a method, unless an equal one has been fitted."""
        return self.once(_fit, method)

    def summed(self, take: Callable[[LabelledRows], Result]) -> Result:
        """Take sums from each part of the rows, and add them with `+`."""
        total: Result = self.parts.reduce(take, operator.add)
        return total

    @cached
    def rows(self) -> LabelledRows:
        """All the rows, in order of class and then content, whatever order they came in."""
        rows = LabelledRows.concat(self.parts.collect())
        order = np.argsort(rows.content_keys())
        return rows.take(order[sort_by_key(rows.label[order], 0)[0]])

    @cached
    def link_weight(self) -> Array:
        """The weight of each link's class."""
        return np.asarray(self.class_weight[self.links.label])

    @cached
    def has_model(self) -> Array:
        """Whether each group has two trained classes to tell apart. The others take `freq`."""
        return self.links.count_by_group(self.link_weight > 0) > 1

    def telling_groups(self) -> Iterator[Array]:
        """Yield masks of the groups in which to judge evidence, until it proves useful in one.

        Coarser codes count each row again, so at first they take part only if rows have them.
        """
        parents, sources = self.margins.parents, self.margins.sources
        every = np.ones(self.links.n_groups, bool)
        if parents is not None:
            is_detailed = np.isin(np.arange(len(every)), parents.own_group)
            yield is_detailed if sources is None else is_detailed | (sources.rows > 0)
        if parents is None or sources is None:
            yield every

    @cached
    def class_prior(self) -> Prior:
        """The shares of the training rows, which a classifier's own probabilities rest on."""
        if not (self.margins.given or (self.margins.by_code and self.margins.dual)):
            return self.prior("freq")
        return Prior(self.links.shares(self.link_weight))

    def scorer(self, evidence: Evidence, prior: Prior | None = None) -> Scorer:
        """Put a classifier on its own prior. Rows without evidence get `freq`."""
        freq = self.prior("freq")
        return Scorer(
            prior or self.class_prior, evidence, None if self.class_prior is freq else freq
        )


def _make_prior(training: Training, rule: str, *settings: Hashable) -> Prior:
    margins, make = training.margins, training.rules[rule]
    if margins.parents is None or rule in ("naive", "freq"):  # Those two go by a group alone.
        return make(margins, *settings)
    return fit_with_parents(margins, margins.parents, lambda own: make(own, *settings))


def _fit(training: Training, method: Method) -> Scorer:
    return method.fit(training)


def number_models(has_model: Array) -> Array:
    """Number the groups that have a model from 0, and give the others -1."""
    return np.where(has_model, np.cumsum(has_model) - 1, -1).astype(np.int32)

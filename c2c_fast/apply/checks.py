"""Compare rows with a model's profile, and tell a gross break from an ordinary batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from c2c_fast.encoding.tally import ColumnProfile, Scale, Tally, without_zeros
from c2c_fast.errors import listed
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.magnitudes import BINS_PER_DOUBLING
from c2c_fast.parallel.threads import cached

LEAST_ROWS = 100
_LEAST_VALUES, _LEAST_DUE = 30, 10
# Numbers are on another scale if most are out of range, or if they differ by a factor from what
# their codes lead one to expect. A subgroup differs too, but has no such share past the tails.
_FACTOR, _FACTOR_PAST_TAILS, _PAST_TAILS = 40, 2, 0.01
_STRAY_ZEROS = 0.001
# A model that has no profile is taken to know a fifth of the levels and skills.
_UNSEEN_WITHOUT_PROFILE = 0.8


class Finding(NamedTuple):
    """One comparison. An `alarm` says what is wrong."""

    check: str
    column: str | None
    expected: float | None
    found: float | None
    alarm: str | None = None


def check_matches(model: ModelState, shares: Mapping[str, float], n_rows: float) -> Finding:
    """Judge the shares of rows that are "coded", "listed" by the model, and "matched"."""
    expected, alarm = model.profile.outcome, None
    if model.min_match and n_rows >= LEAST_ROWS:
        if shares["coded"] <= expected.get("coded", 0) / 10:
            alarm = f"Only {shares['coded']:.0%} of the rows have a code in {model.source!r}."
        elif shares["listed"] < model.min_match * shares["coded"]:
            alarm = (
                f"Only {shares['listed'] / shares['coded']:.0%} of the codes in {model.source!r} "
                f"match, and min_match is {model.min_match:g}."
            )
    return Finding("matched", model.source, expected.get("matched"), shares["matched"], alarm)


@dataclass(frozen=True, eq=False)
class EvidenceCheck:
    """The `tally` of the columns that some methods read, beside what the model expects."""

    model: ModelState
    methods: Sequence[str]
    tally: Tally
    group_rows: Array

    @cached
    def _found(self) -> list[ColumnProfile]:
        return self.tally.profiles(self.model.encoder_for(self.methods))

    @cached
    def _judged(self) -> set[str]:
        """The columns that can raise an alarm: not those that the fit has left out."""
        if self.tally.n_rows < LEAST_ROWS:
            return set()
        scorers = (self.model.scorers[name] for name in self.methods)
        return {name for own in scorers for name in own.columns(self.model.encoder)}

    @cached
    def _references(self) -> list[dict[tuple[str, str], ColumnProfile]]:
        profile = self.model.profile
        return [{own[:2]: own for own in each} for each in (profile.training, profile.apply_to)]

    def _expected(self, found: ColumnProfile) -> list[ColumnProfile]:
        """Return that column in the training rows and in `apply_to`, as far as they had it."""
        return [own[found[:2]] for own in self._references if found[:2] in own]

    def findings(self) -> Iterator[Finding]:
        """Yield the missing share of each column, and its shift or its unseen share."""
        lost = self._lost_evidence()
        for at, found in enumerate(self._found):
            expected, alarm = next(reversed(self._expected(found)), None), lost.get(found[:2])
            if_missing, if_unseen = (
                (alarm, None) if found.missing >= found.unseen else (None, alarm)
            )
            missing, unseen = (expected.missing, expected.unseen) if expected else (None, None)
            yield Finding("missing", found.name, missing, found.missing, if_missing)
            if found.field != "numbers":
                yield Finding("unseen", found.name, unseen, found.unseen, if_unseen)
            elif found.scale and expected and (scale := expected.scale):
                shift = (found.scale.mean - scale.mean) / scale.sd if scale.sd else None
                yield Finding("shift", found.name, 0, shift, self._other_scale(at, found))
            else:
                yield Finding("shift", found.name, 0, None)

    def _due(self, found: ColumnProfile) -> float:
        """Return how much of a column's evidence should be known."""
        unsaid = 0 if found.field in ("numbers", "text") else 1 - _UNSEEN_WITHOUT_PROFILE
        return min(
            (own.known for own in self._expected(found)), default=unsaid * (1 - found.missing)
        )

    @cached
    def weakened(self) -> list[ColumnProfile]:
        """The columns that have under half of the known values that they should."""
        judged = (own for own in self._found if own.name in self._judged)
        return [own for own in judged if own.known < self._due(own) / 2]

    def _lost_evidence(self) -> dict[tuple[str, str], str]:
        """Name the columns to blame if most of the features, the skills or the text is unknown."""
        lost: dict[tuple[str, str], str] = {}
        for kind in (("numbers", "levels", "sector"), ("skills",), ("text",)):
            columns = [c for c in self._found if c.field in kind and c.name in self._judged]
            known, due = sum(own.known for own in columns), sum(map(self._due, columns))
            # Sparse evidence may be absent by chance.
            if known < due / 2 and due * self.tally.n_rows >= _LEAST_DUE:
                lost |= {own[:2]: describe_loss(own) for own in self.weakened if own.field in kind}
        return lost

    def _other_scale(self, at: int, found: ColumnProfile) -> str | None:
        training, *others = (own.scale for own in self._expected(found))
        scorers = (self.model.scorers[name] for name in self.methods)
        is_adapted = any(found.name in own.rescaled(self.model.encoder) for own in scorers)
        scale, due = found.scale, others[0] if others and is_adapted else training
        if not (scale and due and training and found.name in self._judged):
            return None
        if scale.zeros > 0.5 and due.zeros < _STRAY_ZEROS and due.n_values >= LEAST_ROWS:
            has_enough = (1 - found.missing) * self.tally.n_rows >= _LEAST_VALUES
            cause = f"Feature {found.name!r} is 0 in {scale.zeros:.0%} of its values."
            return cause if has_enough else None
        if min(scale.n_values, due.n_values) < _LEAST_VALUES:
            return None
        signed, sizes = without_zeros(self.tally.histogram[at])
        low, high = self._usual(at, training) + due.magnitude - training.magnitude
        doublings = max(low - scale.magnitude, scale.magnitude - high) / BINS_PER_DOUBLING
        n_inside = signed[max(due.lowest - 1, 0) : due.highest + 2].sum()
        n_past_tails = scale.n_values - sizes[due.small : due.large + 1].sum()
        is_past_tails = n_past_tails > _PAST_TAILS * scale.n_values + 2
        limit = _FACTOR_PAST_TAILS if is_past_tails else _FACTOR
        if 2 * n_inside >= scale.n_values and 2**doublings <= limit:
            return None
        return (
            f"Feature {found.name!r} is on another scale: its mean is {scale.mean:,.4g}, and the "
            f"model was made for {due.mean:,.4g}."
        )

    def _usual(self, at: int, training: Scale) -> Array:
        """Return the least and greatest magnitude that rows with these codes usually have."""
        profile, links, rows = self.model.profile, self.model.links, self.group_rows
        usual = profile.usual[:, at]
        own = usual
        if (
            profile.sources is not None and len(usual) != links.n_groups
        ):  # Unlisted codes were kept.
            own = usual[profile.sources.find(links.sources.with_null)]
        is_known = ~np.isnan(own[:, 0])
        if 2 * (n_known := rows @ is_known) > rows.sum():
            return np.asarray(rows[is_known] @ own[is_known] / n_known)
        every = np.append(usual, training.magnitude)
        return np.array([np.nanmin(every), np.nanmax(every)])


def describe_loss(found: ColumnProfile) -> str:
    """Say why a column gives little evidence."""
    name = listed([found.name])
    if found.missing >= found.unseen:
        return f"Column {name} is empty in {found.missing:.0%} of the rows."
    return f"In column {name}, {found.unseen:.0%} of the values were not seen in training."

"""Expectation propagation for the masses of links, whose sums two waves have counted.

Every belief about a mass, and every message to it, is a Gamma density: a shape and a rate that add.
"""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array, kernel

# Over-relaxation, which makes long chains of links converge in few sweeps.
_OVERSHOOT = 1.5


class Gammas(NamedTuple):
    """A shape and a rate per link."""

    shape: Array
    rate: Array


class Margin(NamedTuple):
    """Sum `j`, of the links `link[start[j]:start[j + 1]]`, times `exposure` is a Poisson mean."""

    start: Array
    link: Array
    counts: Array
    exposure: Array


@kernel
def _tilt(shape: Array, rate: Array, count: float) -> tuple[float, float, float]:
    """Find the tilt at which the links' parts of a count add up to it, and their cumulants."""
    least = np.argmin(rate)
    # The link with the least rate alone would reach the count here, so Newton's method descends.
    tilt = rate[least] * count / (count + shape[least])
    second = third = 0.0
    for _ in range(50):
        first = second = third = 0.0
        for i in range(len(shape)):
            inverse = 1 / (rate[i] - tilt)
            first += shape[i] * tilt * inverse
            variance = shape[i] * tilt * rate[i] * inverse**2
            second += variance
            third += variance * (rate[i] + tilt) * inverse
        # Far more digits than the model needs, so that rounding in the inputs cannot show.
        if first - count < 1e-11 * count:
            break
        tilt -= (first - count) / second * tilt
    return tilt, second, third


@kernel
def absorb_margin(margin: Margin, belief: Gammas, message: Gammas, step: float) -> None:
    """Update a margin's messages, and the beliefs that include them, by a share `step`.

    Given its part of the count, a link's mass is Gamma. The parts' means and variances, given
    their sum, come from a saddle point.
    """
    shapes, rates = np.empty(len(margin.link)), np.empty(len(margin.link))
    for j in range(len(margin.counts)):
        links = margin.link[margin.start[j] : margin.start[j + 1]]
        count, exposure = margin.counts[j], margin.exposure[j]
        shape, rate = shapes[: len(links)], rates[: len(links)]
        for i, link in enumerate(links):
            shape[i] = max(belief.shape[link] - message.shape[link], 0.05)
            rate[i] = max(belief.rate[link] - message.rate[link] + exposure, 1e-3 * exposure)
        is_shared = len(links) > 1 and count > 0
        tilt, second, third = _tilt(shape, rate, count) if is_shared else (0.0, 0.0, 0.0)
        for i, link in enumerate(links):
            to_shape, to_rate, own_step = count, exposure, 1.0
            if is_shared:
                inverse = 1 / (rate[i] - tilt)
                part = shape[i] * tilt * inverse
                variance = part * rate[i] * inverse
                skew = variance / second * (third / second - (rate[i] + tilt) * inverse) / 2
                part = min(part + skew if skew > 0 else part / (1 - skew / part), count)
                mean = (shape[i] + part) / rate[i]
                spread = (shape[i] + part + variance * (1 - variance / second)) / rate[i] ** 2
                # A message that is negative would make other cavities improper. The mean stays.
                new_rate = max(mean / spread, shape[i] / mean, rate[i] - exposure)
                to_shape, to_rate = new_rate * mean - shape[i], new_rate - rate[i] + exposure
                own_step = step
            for own, sent, wanted in (
                (belief.shape, message.shape, to_shape),
                (belief.rate, message.rate, to_rate),
            ):
                change = own_step * (wanted - sent[link])
                own[link] += change
                sent[link] += change


class LinearMargin(NamedTuple):
    """Sum `j` is `worth` some rows. Each of its links has a `part` in it, and yields by `give`."""

    start: Array
    link: Array
    part: Array
    give: Array
    worth: Array


@kernel
def respond_to_margin(margin: LinearMargin, noise: Array, errors: Array) -> None:
    """Take from the links' `errors` what a margin's noisy sums reveal: a Gauss-Seidel sweep.

    The columns are draws. What a sum's own slack takes up is moved out of its `noise`.
    """
    misfit = np.empty(errors.shape[1], np.float32)
    for j in range(len(margin.worth)):
        if margin.worth[j] <= 0:
            continue
        links, own = margin.link[margin.start[j] : margin.start[j + 1]], noise[j]
        slack = total = 1 / margin.worth[j]
        for draw in range(len(misfit)):
            misfit[draw] = own[draw]
        for link in links:
            error, part = errors[link], np.float32(margin.part[link])
            total += margin.part[link] * margin.give[link]
            for draw in range(len(misfit)):
                misfit[draw] += part * error[draw]
        for link in links:
            error, step = errors[link], np.float32(_OVERSHOOT * margin.give[link] / total)
            for draw in range(len(misfit)):
                error[draw] -= step * misfit[draw]
        step = np.float32(_OVERSHOOT * slack / total)
        for draw in range(len(misfit)):
            own[draw] -= step * misfit[draw]

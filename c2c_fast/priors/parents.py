"""Priors for coarser codes. They are fitted to the detailed codes, and parents inherit them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from c2c_fast.crosswalk.levels import Parents
from c2c_fast.kernels import Array
from c2c_fast.priors.margins import Margins, Prior
from c2c_fast.priors.uncertainty import Counts, MassPosterior

# A relative variance: rows that could not be coded in detail are not quite like the others.
_UNLIKENESS = 0.1


def fit_with_parents(margins: Margins, parents: Parents, rule: Callable[[Margins], Prior]) -> Prior:
    """Return a rule's prior, in which a parent mixes its children by their sizes."""
    links, sources, dual = parents.detailed, margins.sources, margins.dual
    detailed = replace(
        margins,
        links=links,
        parents=None,
        sources=sources and replace(sources, rows=parents.pass_down(sources.rows)),
        dual=dual and replace(dual, rows=dual.rows[parents.own_link]),
    )
    prior = rule(detailed)
    if detailed.sources is not None:
        sizes = detailed.sources.rows
    else:  # A code's rows are shared among the groups that list it.
        part = (prior.probability + 1e-9) / np.bincount(links.code, prior.probability + 1e-9)[
            links.code
        ]
        sizes = links.sum_by_group(detailed.counts * part)
    rows = parents.inherit((sizes + 0.5)[links.group] * prior.probability)
    posterior = prior.posterior
    return Prior(
        parents.links.shares(rows),
        posterior=_inherit_errors(posterior, parents, rows)
        if isinstance(posterior, MassPosterior)
        else None,
        origin=prior.origin,
    )


def _inherit_errors(posterior: MassPosterior, parents: Parents, rows: Array) -> MassPosterior:
    """A parent's links are in no margin, so each has an error of its own."""

    def widen(own: Array, place: Array, others: Array) -> Array:
        others[place] = own
        return others

    links, link = parents.links, parents.own_link
    noise = _UNLIKENESS + 1 / (rows + 1)
    return replace(
        posterior,
        links=links,
        mass=widen(posterior.mass, link, np.zeros(len(links))),
        doubt=widen(posterior.doubt, link, np.zeros(len(links))),
        by_link=Counts(*map(widen, posterior.by_link, (link, link), (1 / noise, noise))),
        by_group=Counts(
            *(widen(own, parents.own_group, np.zeros(links.n_groups)) for own in posterior.by_group)
        ),
    )

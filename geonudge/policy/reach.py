"""Atoms for a prior of moves that is far wider than the ground that the points cover."""

from dataclasses import replace

import numpy as np

from geonudge.nuisance.folds import thinned
from geonudge.nuisance.ground import Ground
from geonudge.nuisance.sample import Sample
from geonudge.policy.priors import MOST_ATOMS, Atoms, HalfNormal, Normal, Prior, Uniform

# A move is usable if it leaves this share of the points among the sites.
LEAST_LANDED = 0.05
# With a smaller share of usable atoms than this, they are drawn again.
LEAST_USABLE = 0.25
# Caps are rounded down, so each new atom's must hold this many points before any budget.
FEWEST_MOVERS = 20
_PROBES = 128


def within_reach(atoms: Atoms, prior: Prior, sample: Sample, seed: int) -> Atoms:
    """`atoms`, or if most would take every point off the map, others from the rest of `prior`.

    The new ones share the prior's weight on usable moves. The remainder goes to a null atom, so
    the caps stay those of the prior.
    """
    if sample.places is None or not isinstance(prior, Normal | HalfNormal | Uniform):
        return atoms
    ground = Ground.fit(sample.treatment, sample.places)
    probes = sample.treatment[thinned(len(sample), _PROBES)]
    if (ground.landed(probes, atoms.values) >= LEAST_LANDED).mean() >= LEAST_USABLE:
        return atoms
    many = replace(prior, count=MOST_ATOMS).atoms(2, seed)
    usable = (ground.landed(probes, many.values) >= LEAST_LANDED) & ~many.null
    if not usable.any():
        return atoms
    values, share = many.values[usable], many.weights[usable].sum()
    count = min(len(values), len(atoms.values), max(int(share * len(sample) / FEWEST_MOVERS), 2))
    by_bearing = np.argsort(np.arctan2(*values.T))
    kept = values[by_bearing[(2 * np.arange(count) + 1) * len(values) // (2 * count)]]
    weights = np.append(np.full(count, share / count), 1 - share)
    return Atoms(np.vstack([kept, [0, 0]]), weights, atoms.capped)

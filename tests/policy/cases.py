"""Random allocation problems, an independent check of their limits, and HiGHS's answer."""

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from geonudge.policy.budgets import Limits, Units

FEATURES = ("count", "atoms", "area", "money", "factors", "caps", "floors", "pooled", "masks")


def plateaus(rng, n, m):
    """Gains of moves: those that end in one district differ only by a slight trend."""
    districts = rng.integers(0, 4, (12, m))[rng.integers(0, 12, n)]
    worth = np.take_along_axis(rng.normal(size=(n, 4)) * [0, 0.3, 0.3, 0.3], districts, 1)
    return (worth + 1e-4 * rng.normal(size=(n, 2)) @ rng.normal(size=(2, m))).astype(np.float16)


def problem(seed, n, m, features, gains="smooth", zones=4):
    rng = np.random.default_rng(seed)
    size = rng.integers(10, 60, n) if "pooled" in features else None
    sizes = np.ones(n) if size is None else size
    zone = rng.integers(-1, zones, n)
    dose = np.arange(1, m + 1) / m
    slope = rng.normal(0.5, 1, (n, 1)) + 0.5 * np.sin(zone)[:, None]
    values = {
        "smooth": lambda: slope * dose - rng.uniform(0, 0.6, (n, 1)) * dose**2,
        "random": lambda: rng.normal(size=(n, m)),
        "steps": lambda: rng.integers(-1, 3, (n, m)).astype(float),
        "tied": lambda: np.ones((n, m)),
        "skewed": lambda: slope * dose * rng.lognormal(0, 2, (n, 1)),
        "plateaus": lambda: plateaus(rng, n, m),
    }[gains]() * sizes[:, None]
    if "masks" in features:
        values[rng.random((n, m)) < 0.2] = -np.inf
    area = (0.09 * sizes * rng.uniform(0.95, 1.05, n)).astype(np.float32)
    cost = (100 * area * rng.lognormal(0, 0.6, n)).astype(np.float32)
    by_atom = np.ascontiguousarray(values.T, dtype=np.float32)
    units = Units(3 * np.arange(n) + 7, by_atom.T, size, area, cost, zone)
    loads = {"count": sizes, "area": area, "money": cost}
    in_zone = {k: np.bincount(zone + 1, v, zones + 1)[1:] for k, v in loads.items()}
    capped, floored = rng.choice(list(loads), 2)
    limits = Limits(
        count=0.2 * sizes.sum() if "count" in features else None,
        atom_counts=np.full(m, 0.2 * sizes.sum() / m) if "atoms" in features else None,
        area=0.199 * float(area.sum()) if "area" in features else None,
        money=0.15 * float(cost.sum()) if "money" in features else None,
        cost_factors=0.3 + dose if "factors" in features else None,
        zone_caps={capped: 0.25 * in_zone[capped]} if "caps" in features else {},
        zone_floors={floored: 0.12 * in_zone[floored]} if "floors" in features else {},
    )
    return units, limits


def constraints(units, limits):
    """Each limit as (use of each row and atom, floor, cap), written out plainly."""
    n, m = units.gains.shape
    factors = np.ones(m) if limits.cost_factors is None else limits.cost_factors
    uses = {
        "count": np.outer(np.ones(n) if units.size is None else units.size, np.ones(m)),
        "area": np.outer(units.area, np.ones(m)),
        "money": np.outer(units.cost.astype(float), factors),
    }
    for name, use in uses.items():
        if getattr(limits, name) is not None:
            yield use, 0, getattr(limits, name)
        for zone, cap in enumerate(limits.zone_caps.get(name, ())):
            yield use * (units.zone == zone)[:, None], 0, cap
        for zone, floor in enumerate(limits.zone_floors.get(name, ())):
            yield use * (units.zone == zone)[:, None], floor, np.inf
    for atom, cap in enumerate(() if limits.atom_counts is None else limits.atom_counts):
        yield uses["count"] * (np.arange(m) == atom), 0, cap


def checked_value(units, limits, choice):
    """The plan's gain, once every limit is seen to hold."""
    rows = np.flatnonzero(choice >= 0)
    for use, floor, cap in constraints(units, limits):
        total = use[rows, choice[rows]].sum()
        assert floor - 1e-9 <= total <= cap + 1e-9
    gains = units.gains[rows, choice[rows]].astype(float)
    assert np.isfinite(gains).all()
    return gains.sum()


def highs_value(units, limits, whole=True):
    """The best plan's gain, or None if there is none. Without `whole`, rows may be split."""
    n, m = units.gains.shape
    allowed = np.isfinite(units.gains).ravel()
    rows = [LinearConstraint(sparse.kron(sparse.eye(n), np.ones((1, m))), ub=1)]
    rows += [LinearConstraint(u.ravel(), low, high) for u, low, high in constraints(units, limits)]
    found = milp(
        -np.where(allowed, units.gains.ravel(), 0),
        constraints=rows,
        integrality=np.full(n * m, int(whole)),
        bounds=(0, allowed),
        options={"mip_rel_gap": 0.002, "node_limit": 500},
    )
    return None if found.x is None else -found.fun

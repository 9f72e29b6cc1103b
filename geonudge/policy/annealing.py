"""Prices by Newton steps on the entropic dual, while the temperature falls.

At temperature β a row takes option j with probability ∝ exp(surplus_j / (β·size)), beside the null
nudge of surplus 0. The dual is smooth and convex in the prices, and its gradient is limit − usage.
Rows whose choice has become certain leave the problem, so each cooler stage is smaller.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from geonudge.policy.arrays import Arrays
from geonudge.policy.limits import Bounds
from geonudge.policy.prices import TIE_WIDTH, Prices
from geonudge.policy.units import Units

_COOLING = 4.0
_CERTAIN = 7.0  # in temperatures: a row this far from changing has odds of a thousand to one
_MOST_STEPS = 40


def anneal(
    units: Units, bounds: Bounds, prices: Prices, coolest: float | None = None, device: str = "cpu"
) -> Prices:
    """Prices at which narrowed `units` meet `bounds` to within about a row each.

    The search starts from `prices`, and stops early at the temperature `coolest`.
    """
    if not len(units) or not bounds.limited.any():
        return prices
    if units.zone is not None and (np.diff(units.zone) < 0).any():
        units = units.take(np.argsort(units.zone, kind="stable"))
    warm = prices.vector.any()
    temperature = float(prices.scan(units).margin.mean()) / 10 if warm else prices.scale / 4
    final = max(coolest or 0, prices.scale * TIE_WIDTH / len(units))
    temperature, failures = max(temperature, final), 0
    while True:
        vector, converged = _Stage(units, bounds, prices, temperature, device).solve()
        prices = replace(prices, vector=vector)
        failures += not converged
        if temperature <= final or failures > 2:
            return prices
        if converged:
            scan = prices.scan(units)
            unsure = scan.margin < _CERTAIN * temperature
            if unsure.sum() <= 1.5 * np.count_nonzero(vector) + 4:
                return prices
            bounds = bounds.less(bounds.usage(units, np.where(unsure, -1, scan.choice)))
            units = units.take(unsure)
        temperature = max(temperature / _COOLING, final)


@dataclass(frozen=True, eq=False)
class _Moments:
    """The soft plan's log-partition sum, its usage, and the blocks of the dual's Hessian.

    `atoms` is (m, m), `mixed` (groups, 3, m) and `measures` (groups, 3, 3). Group 0 is all rows.
    """

    partition: float
    usage: np.ndarray
    atoms: np.ndarray
    mixed: np.ndarray
    measures: np.ndarray

    def diagonal(self) -> np.ndarray:
        return np.append(self.atoms.diagonal(), self.measures.diagonal(axis1=1, axis2=2))


@dataclass(frozen=True, eq=False)
class _Block:
    """Rows on the device, in runs from `starts` that belong to the groups `present`.

    `logits` (w + 1, n) have the null nudge last. Taken from each row's best, float32 is enough.
    """

    starts: np.ndarray
    present: np.ndarray
    group: Any
    logits: Any
    sizes: Any
    intensity: Any


class _Stage:
    """The dual at one temperature, for rows sorted by zone.

    Usage is counted in typical rows and a price's shift in temperatures, so all limits look alike.
    """

    def __init__(
        self, units: Units, bounds: Bounds, prices: Prices, temperature: float, device: str
    ) -> None:
        self.arrays = arrays = Arrays.of(device, units.gains.size)
        self.bounds, blocks = bounds, units.blocks() if arrays.on_host else [slice(None)]
        self.typical = bounds.typical(units)
        self.price_unit = temperature * self.typical[len(bounds.factors)] / self.typical
        self.start = prices.vector / self.price_unit
        # A sample may be unable to meet a limit. It then goes as far as it can.
        self.high = bounds.high.clip(0) / self.typical
        self.low = np.minimum(bounds.low, bounds.supply(units)) / self.typical
        self.active = np.flatnonzero(bounds.table(bounds.limited).any(axis=0))
        self.capped = bool(bounds.limited[: len(bounds.factors)].any())
        self.factors = arrays.put(bounds.factors[: units.gains.shape[1]].astype(np.float32))
        self.blocks = [self._block(units.take(rows), prices, temperature) for rows in blocks]

    def _block(self, units: Units, prices: Prices, temperature: float) -> _Block:
        surplus = np.vstack([prices.charged(units, prices.values(units)), np.zeros(len(units))])
        surplus -= surplus.max(axis=0)
        surplus /= temperature * units.sizes()
        loads, group = units.loads() / self.bounds.table(self.typical)[0][:, None], units.groups()
        starts, put = np.flatnonzero(np.diff(group, prepend=-1)), self.arrays.put
        values = (put(each.astype(np.float32)) for each in (surplus, loads[0], loads / loads[0]))
        return _Block(starts, group[starts], put(group), *values)

    def solve(self) -> tuple[np.ndarray, bool]:
        """The prices at this temperature, and whether they converged."""
        prices, radius = self.start, 3.0
        moments = self._moments(prices)
        for _ in range(_MOST_STEPS):
            side, gradient = self._gradient(prices, moments)
            if (np.abs(gradient) <= 0.2 + 0.03 * moments.diagonal()).all():
                return prices * self.price_unit, True
            trial = self._step(prices, side, gradient, moments, radius)
            reached = self._moments(trial)
            if reached.partition - moments.partition + self._spend(prices, trial) < 0:
                prices, moments, radius = trial, reached, radius * 2
            else:
                radius /= 5
        return prices * self.price_unit, False

    def _spend(self, before: np.ndarray, after: np.ndarray) -> float:
        """The change in the dual's linear part. No price changes its sign in one step."""
        moved = np.flatnonzero(before != after)
        targets = np.where(before + after > 0, self.high, self.low)
        return float((after - before)[moved] @ targets[moved])

    def _gradient(self, prices: np.ndarray, moments: _Moments) -> tuple[np.ndarray, np.ndarray]:
        """Which side of each limit binds (1 cap, -1 floor, 0 neither), and limit less usage."""
        broken = (moments.usage > self.high).astype(float) - (moments.usage < self.low)
        side = np.where(prices != 0, np.sign(prices), broken)
        target = np.where(side > 0, self.high, self.low)
        return side, np.where(side != 0, target - moments.usage, 0)

    def _step(
        self,
        prices: np.ndarray,
        side: np.ndarray,
        gradient: np.ndarray,
        moments: _Moments,
        radius: float,
    ) -> np.ndarray:
        """Prices after a damped Newton step. One that would cross 0 is held there."""
        # Damping by the gradient keeps each price's move near `radius` where the dual is flat.
        damping = (np.abs(gradient) + 0.02) / radius + 1e-5 * moments.diagonal()
        free = side != 0
        for _ in range(6):
            step = _newton(moments, damping, gradient, free, np.where(free, 0, -prices))
            crossing = (prices + step) * side < 0
            if not crossing.any():
                break
            # Limits that overlap cross together, but only the first to reach 0 is to be dropped.
            when = np.where(crossing, -prices / np.where(crossing, step, 1), np.inf)
            shared = len(moments.atoms) + 3
            crossing[:shared] &= when[:shared] <= 2 * when[:shared].min()
            free &= ~crossing
        return np.where((prices + step) * side > 0, prices + step, 0)

    def _moments(self, prices: np.ndarray) -> _Moments:
        shift, atoms = prices - self.start, len(self.bounds.factors)
        rates = self.bounds.table(shift).copy()
        rates[1:] += rates[0]
        arrays, groups = self.arrays, len(rates)
        rates, caps = (
            arrays.put(each.astype(np.float32)) for each in (rates.T, shift[:atoms, None])
        )
        partition, usage, hessian = 0.0, np.zeros(len(prices)), np.zeros((atoms, atoms))
        mixed, measures = np.zeros((groups, 3, atoms)), np.zeros((groups, 3, 3))
        for block in self.blocks:
            sizes, intensity, present = block.sizes, block.intensity, block.present
            by_group = partial(arrays.sum_runs, starts=block.starts)
            charges = (rates if groups == 1 else rates[:, block.group]) * intensity
            odds = arrays.xp.asarray(block.logits, copy=True)
            odds[:-1] -= charges[0] + charges[1]
            if self.capped:
                odds[:-1] -= caps
            if 2 in self.active:
                odds[:-1] -= self.factors[:, None] * charges[2]
            partition += _softmax(arrays.xp, odds, sizes)
            plan, idle = odds[:-1], odds[-1]
            treated, factor = plan.sum(0), self.factors @ plan
            means = intensity * arrays.xp.stack([treated, treated, factor]) * sizes
            self.bounds.table(usage)[present] += by_group(means).T
            for k in self.active:
                for j in self.active[self.active <= k]:
                    spread = idle * means[k] * intensity[j]
                    if j == 2:
                        spread = (self.factors**2 @ plan - factor**2).clip(0) * intensity[2] ** 2
                        spread *= sizes
                    measures[present, k, j] += by_group(spread)
                    measures[present, j, k] = measures[present, k, j]
            if self.capped:
                weighted = plan * sizes
                counts = arrays.get(weighted.sum(1))
                usage[:atoms] += counts
                hessian += np.diag(counts) - arrays.get(weighted @ plan.T)
                for k in self.active:
                    rest = self.factors[:, None] - factor if k == 2 else idle
                    mixed[present, k] += by_group(weighted * (rest * intensity[k])).T
        for sums in (self.bounds.table(usage), mixed, measures):
            sums[0] = sums.sum(axis=0)
        return _Moments(partition, usage, hessian, mixed, measures)


def _softmax(xp: Any, logits: Any, sizes: Any) -> float:
    """Turn `logits` (w, n) into probabilities in place. Returns Σ `sizes` · log-sum-exp."""
    top = xp.amax(logits, 0)
    logits -= top
    # The floor keeps products of probabilities clear of slow denormal numbers.
    xp.exp(xp.clip(logits, -30, 0, out=logits), out=logits)
    total = logits.sum(0)
    logits /= total
    return float(((xp.asarray(top, dtype=xp.float64) + xp.log(total)) * sizes).sum())


def _newton(
    moments: _Moments, damping: np.ndarray, gradient: np.ndarray, free: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """The step that solves (H + damping)·step = -gradient where `free`, and is `held` elsewhere.

    Zones touch each other only through the shared prices, so they are eliminated in 3 × 3 blocks.
    """
    shared = len(moments.atoms) + 3
    top = np.block([[moments.atoms, moments.mixed[0].T], [moments.mixed[0], moments.measures[0]]])
    links = np.concatenate([moments.mixed[1:], moments.measures[1:]], axis=2)
    # A stiff spring holds an entry at its given step.
    stiffness = np.where(free, damping, 1e12 * (1 + moments.diagonal().max()))
    force = np.where(free, -gradient, stiffness * held)
    blocks = moments.measures[1:] + stiffness[shared:].reshape(-1, 3, 1) * np.eye(3)
    both = np.concatenate([links, force[shared:].reshape(-1, 3, 1)], axis=2)
    solved = (np.linalg.inv(blocks) @ both).reshape(-1, shared + 1)
    passed = links.reshape(-1, shared).T @ solved
    step = np.linalg.solve(
        top + np.diag(stiffness[:shared]) - passed[:, :-1], force[:shared] - passed[:, -1]
    )
    return np.where(free, np.append(step, solved[:, -1] - solved[:, :-1] @ step), held)

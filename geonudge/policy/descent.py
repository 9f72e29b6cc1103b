"""Prices at one temperature, by quasi-Newton descent on the entropic dual.

With no history the step is Sinkhorn's. Past steps (L-BFGS) and, where it is cheap enough, the
Hessian correct it for how slowly Sinkhorn moves once most rows have made up their minds.
"""

from dataclasses import dataclass

import numpy as np

from geonudge.policy.kernel import Matrix, Terms

_MEMORY = 8
_MOST_CURVED_ATOMS = 1500
_PATIENCE = 150


@dataclass(frozen=True)
class Curvature:
    """The Hessian (k, k) at `temperature`, scaled by the column sums to a diagonal from 0 to 1."""

    matrix: np.ndarray
    temperature: float

    @property
    def softness(self) -> float:
        """The chance that two draws from one row's plan differ."""
        return float(self.matrix.diagonal().mean())


@dataclass(frozen=True)
class _Point:
    """Prices / temperature (k,) of the atoms that have weight, and the dual there."""

    position: np.ndarray
    value: float
    columns: np.ndarray
    gradient: np.ndarray
    free: np.ndarray
    residual: float


class Descent:
    """Minimises the dual of `matrix` at `temperature`, starting from `prices` (m,)."""

    def __init__(
        self,
        matrix: Matrix,
        rows: int,
        terms: Terms,
        prices: np.ndarray,
        temperature: float,
        curvature: Curvature | None,
    ) -> None:
        self.matrix, self.terms, self.temperature = matrix, terms, temperature
        self.used = terms.weights > 0
        self.targets = terms.weights[self.used]
        atoms = len(self.targets)
        # The Hessian is renewed after as many passes as it costs itself.
        cost = 4 + atoms / 12 + (0.5 * atoms**2 / rows if atoms > 100 else 0)
        self.renewal = cost if atoms <= _MOST_CURVED_ATOMS else np.inf
        self.curvature, self.passes, self.radius = curvature, 0, 24.0
        self.history: list[tuple[np.ndarray, np.ndarray, float]] = []
        self.stride = 0.0
        self.inverse: tuple[np.ndarray, np.ndarray] | None = None
        self.point = self._visit(prices[self.used] / temperature)

    @property
    def prices(self) -> np.ndarray:
        return self._prices(self.point.position)

    def run(self, tolerance: float, most_passes: int) -> "Descent":
        """Step until the L1 residual is within `tolerance`, passes run out, or progress stops."""
        best, best_at, curved_at = np.inf, 0, 0
        while self.point.residual > tolerance and self.passes < most_passes:
            if self.point.residual < 0.98 * best:
                best, best_at = self.point.residual, self.passes
            elif self.passes > best_at + _PATIENCE:
                break
            if self.passes >= curved_at + self.renewal:
                self.measure_curvature()
                curved_at = self.passes
            self._advance(most_passes)
        return self

    def measure_curvature(self) -> Curvature:
        """The Hessian at the current prices, which guides the steps from here on."""
        hessian = self.matrix.sums(self.prices, self.temperature, curvature=True).curvature
        assert hessian is not None
        roots = np.sqrt(self.point.columns + 1e-9 * self.targets)
        scaled = hessian[np.ix_(self.used, self.used)] / roots / roots[:, None]
        np.fill_diagonal(
            scaled, np.where(self.point.columns < 1e-9 * self.targets, 1, scaled.diagonal())
        )
        self.curvature, self.inverse, self.history = Curvature(scaled, self.temperature), None, []
        return self.curvature

    def _prices(self, position: np.ndarray) -> np.ndarray:
        prices = np.zeros(len(self.used))
        prices[self.used] = position * self.temperature
        return prices

    def _visit(self, position: np.ndarray) -> _Point:
        self.passes += 1
        sums = self.matrix.sums(self._prices(position), self.temperature)
        columns = sums.columns[self.used]
        gradient = self.targets - columns
        # With the null nudge the weights are caps, and a price of 0 may leave its cap unfilled.
        free = (position > 0) | (gradient < 0) | (not self.terms.allow_null)
        value = sums.partition + float(self.targets @ position)
        return _Point(position, value, columns, gradient, free, float(np.abs(gradient) @ free))

    def _advance(self, most_passes: int) -> None:
        """Take one step, shortened until the dual falls."""
        here = self.point
        direction = self._direction()
        wanted = np.abs(direction).max()
        step = direction.clip(-self.radius, self.radius)
        if here.gradient @ step >= 0:
            step = direction * min(1, self.radius / wanted)
        noise = 8 * np.finfo(self.terms.dtype).eps * (1 + abs(here.value))
        for attempt in range(12):
            if self.terms.allow_null:
                taken = np.maximum(step, -here.position)
            else:
                taken = step - self.targets @ step  # only differences of prices matter
            there = self._visit(here.position + taken)
            before, after = here.gradient @ taken, there.gradient @ taken
            fell = there.value < here.value + (noise if after < -0.8 * before else -noise)
            if before < 0 and (fell or after <= 0):
                self.point, length = there, np.abs(taken).max()
                self._remember(taken, there.gradient - here.gradient)
                self.radius = max(self.radius, 2 * length) if attempt == 0 else max(2 * length, 1)
                return
            if self.passes >= most_passes:
                return
            step = step * np.clip(before / (before - after) if after > before else 0, 0.1, 0.5)
        self.history, self.curvature = [], None

    def _remember(self, step: np.ndarray, change: np.ndarray) -> None:
        bend, length = float(step @ change), float(np.abs(step).max())
        # Where the dual is flat a step teaches nothing, except that the next may be longer.
        flat = bend <= 1e-10 * length * self.point.residual
        self.stride = 4 * length if flat else 0
        if not flat:
            self.history = [*self.history[1 - _MEMORY :], (step, change, bend)]

    def _direction(self) -> np.ndarray:
        """The L-BFGS two-loop recursion, over the prices that are free to move."""
        free, history = self.point.free, self.history
        if not free.all():
            masked = [(step * free, change * free) for step, change, _ in history]
            history = [(s, y, s @ y) for s, y in masked if s @ y > 1e-8 * np.sqrt(s @ s * (y @ y))]
        # Scaling by this logarithmic mean turns the gradient into Sinkhorn's log(sum / weight).
        logs = np.log(np.maximum(self.point.columns / self.targets, 1e-12)) + 1e-30
        roots = np.sqrt(self.targets * np.expm1(logs) / logs)
        direction, weights = -self.point.gradient * free, []
        for step, change, bend in reversed(history):
            weights.append(step.dot(direction) / bend)
            direction -= weights[-1] * change
        direction = self._uncurved(direction / roots, logs) / roots
        if history:
            scaled = history[-1][1] / roots
            direction *= history[-1][2] / scaled.dot(self._uncurved(scaled, logs))
        if self.stride:
            direction *= max(1, self.stride / np.abs(direction).max())
        for step, change, bend in history:
            direction += (weights.pop() - change.dot(direction) / bend) * step
        return direction

    def _uncurved(self, vector: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """`vector` divided by the damped Hessian, where one is known."""
        if self.curvature is None:
            return vector
        free = self.point.free
        if self.inverse is None or (self.inverse[0] != free).any():
            # When cool, only rows near a tie bend the dual, and their number goes as temperature.
            hessian = self.curvature.matrix * (self.temperature / self.curvature.temperature)
            damping = np.abs(logs) / (4 * self.radius) + 1e-4 * hessian.diagonal().mean() + 1e-9
            self.inverse = free, np.linalg.inv((hessian + np.diag(damping))[np.ix_(free, free)])
        solved = np.zeros(len(vector))
        solved[free] = self.inverse[1] @ vector[free]
        return solved

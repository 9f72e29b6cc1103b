"""The terms of a kernel model, and the search for those that its residuals ask for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product

import numpy as np

from geonudge.nuisance.kernel_axes import CELLS, Axis, Coded, Shape, Step

Factors = tuple[tuple[int, Shape], ...]

WIDEST = 90
"""The most covariates that share one ridge, or that are searched for interactions."""

_MOST_PRODUCTS = 20
_MOST_PARENTS = 12
_IN_TRIPLES = 10
_MOST_UNPOOLED = 5


@dataclass(frozen=True)
class Term:
    """A product of shapes along axes, in one block of the model. No factors make an intercept.

    A `pooled` term is instead the factors side by side, under one prior variance.
    """

    block: int
    factors: Factors = ()
    pooled: bool = False

    def toll(self, covariates: int) -> float:
        """The log evidence that the term must add: more, the more terms it was picked from."""
        if not self.factors:
            return -np.inf
        if self.pooled:
            return 0.5
        steps = sum(isinstance(shape, Step) for _, shape in self.factors)
        return 0.9 * len(self.factors) * np.log(covariates + 1) + 3.5 * steps

    def simpler(self, coefficients: np.ndarray) -> Iterator["Term"]:
        """Terms that might do this fitted one's work for less. Residuals cannot point at them."""
        if self.pooled:
            for place in np.argsort(-np.abs(coefficients[: len(self.factors)]))[:_MOST_UNPOOLED]:
                yield Term(self.block, (self.factors[place],))
        elif len(self.factors) > 1:
            for place, (axis, shape) in enumerate(self.factors):
                before, after = self.factors[:place], self.factors[place + 1 :]
                yield Term(self.block, (*before, *after))
                if isinstance(shape, Step):
                    yield Term(self.block, (*before, (axis, "line"), *after))

    def outline(self) -> "Term":
        """The term with its steps blurred, so that near twins are equal."""
        blurred = [
            (axis, Step(8 * shape.cell // CELLS) if isinstance(shape, Step) else shape)
            for axis, shape in self.factors
        ]
        return Term(self.block, tuple(blurred), self.pooled)


Proposal = tuple[float, Iterable[Term]]
"""Terms to try together, after a score test's chi-square beyond its degrees of freedom."""


@dataclass
class Design:
    """The features of some rows. Axes past the covariates' own are projections of them."""

    axes: list[Axis]
    cells: list[np.ndarray]
    _looked_up: dict[tuple[int, Shape], np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Coded) -> "Design":
        return cls(list(rows.axes), list(rows.cells))

    def total(self, coefficients: dict[Term, np.ndarray]) -> np.ndarray:
        """The sum (n,) of some fitted terms."""
        parts = (values @ self.features(term) for term, values in coefficients.items())
        return sum(parts, np.zeros(len(self.cells[0])))

    def add_axis(self, axis: Axis, values: np.ndarray) -> None:
        self.axes.append(axis)
        self.cells.append(axis.cells(values))

    def features(self, term: Term) -> np.ndarray:
        """Values (k, n), with a total variance of about 1."""
        parts = [self._factor(*factor) for factor in term.factors]
        if not parts:
            return np.ones((1, len(self.cells[0])))
        if term.pooled:
            return np.vstack(parts) / len(parts) ** 0.5
        if len(parts) == 1:
            return parts[0]
        orders = _low_orders(tuple(len(part) for part in parts))
        values = parts[0][orders[0]]
        for part, order in zip(parts[1:], orders[1:], strict=True):
            values *= part if len(part) == 1 else part[order]
        return values

    def size(self, term: Term) -> int:
        """The number of features of a product."""
        return _low_orders(tuple(len(self._factor(*factor)) for factor in term.factors)).shape[1]

    def _factor(self, axis: int, shape: Shape) -> np.ndarray:
        if (axis, shape) not in self._looked_up:
            table = self.axes[axis].table(shape)
            self._looked_up[axis, shape] = table.take(self.cells[axis], axis=1)
        return self._looked_up[axis, shape]


@cache
def _low_orders(sizes: tuple[int, ...]) -> np.ndarray:
    """Which feature of each factor (factors, k) goes into the smoothest few products."""
    orders = np.indices(sizes).reshape(len(sizes), -1)
    most = _MOST_PRODUCTS if sum(size > 1 for size in sizes) > 2 else 15
    return orders[:, np.argsort(orders.sum(axis=0), kind="stable")[:most]]


def main_effects(design: Design, block: int, pull: np.ndarray) -> Iterator[Proposal]:
    """Terms in one covariate.

    `pull` (n,) is the slope of the log likelihood in the block's function at each row.
    """
    variance = pull @ pull + 1e-12
    pull = pull - pull.mean()
    for index, (axis, cells) in enumerate(zip(design.axes, design.cells, strict=True)):
        sums = np.bincount(cells, pull, CELLS) / variance**0.5
        smooth = axis.smooth @ sums
        scores = {"line": (smooth[:1] ** 2).sum()}
        if len(smooth) > 1:
            rest = sums - smooth @ axis.smooth * np.diff(axis.below, prepend=0)
            scores["curve"] = np.max(np.cumsum(smooth[1:] ** 2 - 1.5)) + 1.5
            wiggle = (axis.tables["wiggle"] @ rest) ** 2 @ axis.wiggle_precision
            scores["wiggle"] = wiggle - 1.5 * len(axis.wiggle_precision)
            jumps = np.cumsum(rest) ** 2 / axis.step_variance
            steps = [Step(int(jumps.argmax()), soft=soft) for soft in (False, True)]
            yield jumps.max() - 5, [Term(block, ((index, step),)) for step in steps]
        for shape, score in scores.items():
            yield score, [Term(block, ((index, shape),))]


class Interactions:
    """Finds products of a term in the model, or of a plain covariate, with one more covariate."""

    def __init__(self, design: Design, axes: list[int]) -> None:
        self.design, self.axes = design, axes
        probes = np.zeros((3, len(axes), len(design.cells[0])), dtype=np.float32)
        for place, axis in enumerate(axes):
            table = design.axes[axis].smooth[:3].astype(np.float32)
            probes[: len(table), place] = table.take(design.cells[axis], axis=1)
        self.probes, self.squares = probes, probes**2
        # A product of three may show in none of its parts, so the leading pairs are parents too.
        pairs = list(combinations(range(min(len(axes), _IN_TRIPLES)), 2))
        places = [*((place,) for place in range(len(axes))), *pairs]
        self.plain_names: list[Factors] = [tuple((axes[i], "line") for i in p) for p in places]
        self.plain = np.array([probes[0, list(p)].prod(axis=0) for p in places])

    def search(
        self, block: int, pull: np.ndarray, parents: dict[Factors, np.ndarray]
    ) -> Iterator[Proposal]:
        """Scored terms, as `main_effects` gives. `parents` holds fitted terms' values (n,)."""
        growing = [f for f in parents if len(f) == 2 or (len(f) == 1 and f[0][1] != "line")]
        growing = sorted(growing, key=lambda f: -parents[f].var())[:_MOST_PARENTS]
        names = [*growing, *self.plain_names]
        values = np.vstack([*(parents[f] for f in growing), self.plain], dtype=np.float32)
        values *= pull.astype(np.float32)
        sums = self.probes.reshape(-1, len(pull)) @ values.T
        # Each product is scaled by its own squares, so one wild row cannot vouch for it.
        spreads = self.squares.reshape(-1, len(pull)) @ (values**2).T
        squares = (sums**2 / (spreads + 1e-12)).reshape(3, len(self.axes), len(names))
        scores = np.cumsum(squares - 2, axis=0).max(axis=0) - 2
        for flat in np.argsort(-scores, axis=None)[: 2 * _MOST_PARENTS]:
            child, parent = divmod(int(flat), len(names))
            axis, factors = self.axes[child], names[parent]
            if scores[child, parent] > 0 and axis not in dict(factors):
                products = self._products(factors, axis, values[parent])
                yield scores[child, parent], (Term(block, tuple(sorted(f))) for f in products)

    def _products(self, parent: Factors, axis: int, pull: np.ndarray) -> Iterator[Factors]:
        child = self.design.axes[axis]
        yield (*parent, (axis, "line"))
        yield (*parent, (axis, "surface"))
        yield (*((a, "surface" if isinstance(s, str) else s) for a, s in parent), (axis, "surface"))
        if len(child.smooth) > 1:
            sums = np.cumsum(np.bincount(self.design.cells[axis], pull - pull.mean(), CELLS))
            cell = int(np.argmax(sums**2 / (child.below * (1 - child.below) + 0.01)))
            for rising, soft in product((True, False), repeat=2):
                yield (*parent, (axis, Step(cell, rising, soft)))

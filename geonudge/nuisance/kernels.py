"""Sparse kernel regression: a Gaussian process whose kernel is a sum of terms that earn a place.

The model is Σ_b multiplier_b · g_b(x), with one function g for each *block*. Plain regression has
one block with multiplier 1; the residual loss has one with multiplier T − p. Each round proposes
the terms that the residuals point at, then keeps those that raise the marginal likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from geonudge.nuisance.kernel_axes import Axis, Coded
from geonudge.nuisance.kernel_evidence import Groups, Moments, clustered_squares, weigh_groups
from geonudge.nuisance.kernel_terms import (
    WIDEST,
    Design,
    Interactions,
    Proposal,
    Term,
    main_effects,
)

_ROUNDS = 6
_NEW_FEATURES = 130
_LOWEST_SCORE = 5.0
_MARGIN = 1.0
_CHANCE_EXCESS = 0.25


@dataclass(frozen=True)
class KernelModel:
    """A fitted model. Each projection is a further axis, along a sum of earlier terms.

    A term stays inside its `ranges` on the rows that it was fitted to. Products of skewed
    covariates would otherwise soar on combinations that were never seen.
    """

    blocks: int
    coefficients: dict[Term, np.ndarray]
    ranges: dict[Term, tuple[float, float]]
    projections: tuple[tuple[dict[Term, np.ndarray], Axis], ...]

    def predict(self, rows: Coded) -> np.ndarray:
        """Each block's function (blocks, n)."""
        design = Design.of(rows)
        for terms, axis in self.projections:
            design.add_axis(axis, design.total(terms))
        functions = np.zeros((self.blocks, len(rows)))
        for term, coefficients in self.coefficients.items():
            functions[term.block] += (coefficients @ design.features(term)).clip(*self.ranges[term])
        return functions


def fit_kernels(
    rows: Coded,
    target: np.ndarray,
    multipliers: np.ndarray,
    clusters: np.ndarray,
    logistic: bool = False,
) -> KernelModel:
    """Fit `target` (n,) with `multipliers` (blocks, n). A logistic model gives log odds.

    `clusters` (n,) are sorted labels of rows whose errors may be correlated.
    """
    scale = 1.0 if logistic else float(np.sqrt(np.mean(target**2))) or 1.0
    search = _Search(rows, target / scale, multipliers, clusters, logistic)
    search.refit([])
    for index in range(_ROUNDS):
        before = set(search.coefficients)
        search.refit(search.propose(project=index in (1, 3)))
        if index > 0 and set(search.coefficients) <= before:
            break
    if logistic:
        search.refit([])
    coefficients = {term: values * scale for term, values in search.coefficients.items()}
    telling = np.abs(multipliers) >= 0.2 * np.abs(multipliers).max(axis=1, keepdims=True)
    seen = {term: scale * values[telling[term.block]] for term, values in search.values.items()}
    ranges = {
        t: (v.min() - _MARGIN * v.std(), v.max() + _MARGIN * v.std()) for t, v in seen.items()
    }
    return KernelModel(len(multipliers), coefficients, ranges, tuple(search.projections))


class _Search:
    """The state of one fit."""

    def __init__(
        self,
        rows: Coded,
        target: np.ndarray,
        multipliers: np.ndarray,
        clusters: np.ndarray,
        logistic: bool,
    ) -> None:
        self.target, self.multipliers, self.logistic = target, multipliers, logistic
        self.design, self.clusters = Design.of(rows), clusters
        self.fitted, self.noise = np.zeros(len(rows)), 1.0
        self.covariates = len(rows.axes)
        leading = self._leading_axes()
        varying = [axis for axis in leading if len(rows.axes[axis].tables["line"])]
        self.lines = Term(0, tuple((axis, "line") for axis in varying), pooled=True)
        self.interactions = Interactions(self.design, leading)
        self.projections: list[tuple[dict[Term, np.ndarray], Axis]] = []
        self.variances = {Term(block): 1.0 for block in range(len(multipliers))}
        self.variances |= {replace(self.lines, block=b): 0.1 for b in range(len(multipliers))}
        self.coefficients: dict[Term, np.ndarray] = {}
        self.values: dict[Term, np.ndarray] = {}
        self.refused: set[Term] = set()

    def residuals(self) -> np.ndarray:
        return self.target - (expit(self.fitted) if self.logistic else self.fitted)

    def refit(self, proposed: list[Term]) -> None:
        """Add the `proposed` terms, and keep the terms that pay. Logistic: one Newton step."""
        start = dict.fromkeys(proposed, 0.1 * self.noise) | self.variances
        parts = {term: self.design.features(term) for term in start}
        terms = [term for term in start if len(parts[term])]
        root, response = np.ones(len(self.target)), self.target
        if self.logistic:
            root = np.sqrt(np.maximum(expit(self.fitted) * expit(-self.fitted), 0.005))
            response = root * self.fitted + self.residuals() / root
        sizes = np.array([len(parts[term]) for term in terms])
        matrix, weights = np.empty((sizes.sum(), len(root))), self.multipliers * root
        for term, part in zip(terms, np.split(matrix, np.cumsum(sizes)[:-1]), strict=True):
            np.multiply(parts[term], weights[term.block], out=part)
        moments = Moments(matrix @ matrix.T, matrix @ response, response @ response, len(root))
        matrix *= self.residuals() / root
        expected = moments.gram.diagonal() * np.mean((self.residuals() / root) ** 2)
        inflation = clustered_squares(matrix, self.clusters), expected
        groups = self._groups({term: start[term] for term in terms}, sizes, *inflation)
        posterior = weigh_groups(moments, groups, self.noise, learn_noise=not self.logistic)
        kept = [terms[index] for index in np.flatnonzero(posterior.kept)]
        pieces = np.split(posterior.coefficients, np.cumsum(sizes[posterior.kept])[:-1])
        self.noise = posterior.noise
        self.variances = dict(zip(kept, posterior.variances, strict=True))
        self.coefficients = dict(zip(kept, pieces, strict=True))
        self.values = {term: self.coefficients[term] @ parts[term] for term in kept}
        self.fitted = np.sum([self.multipliers[t.block] * self.values[t] for t in kept], axis=0)
        self.refused = set(terms) - set(kept)

    def _groups(
        self, start: dict[Term, float], sizes: np.ndarray, found: np.ndarray, expected: np.ndarray
    ) -> Groups:
        """The terms' tolls, raised where their scores vary more (m,) than independent rows' would.

        That is so with clustered or heavy-tailed errors, where the likelihood overstates evidence.
        """
        edges = np.cumsum(sizes) - sizes
        excess = np.add.reduceat(found, edges) / (np.add.reduceat(expected, edges) + 1e-300)
        excess = np.maximum(excess - _CHANCE_EXCESS, 1)
        tolls = np.array([term.toll(self.covariates) for term in start])
        outlines = {term.outline(): index for index, term in enumerate(start)}
        return Groups(
            sizes,
            variances=np.array(list(start.values())),
            tolls=excess * tolls + (excess - 1) * sizes / 2,
            rivals=np.array([outlines[term.outline()] for term in start]),
        )

    def propose(self, project: bool) -> list[Term]:
        """The most promising new terms, up to a budget of features."""
        scored: list[Proposal] = []
        simpler = [s for term, values in self.coefficients.items() for s in term.simpler(values)]
        proposed = dict.fromkeys(term for term in simpler if term not in self.refused)
        if project:
            proposed |= dict.fromkeys(self._project())
        parents = {t.factors: v for t, v in self.values.items() if t.factors and not t.pooled}
        for block, pull in enumerate(self.multipliers * self.residuals()):
            scored += main_effects(self.design, block, pull)
            scored += self.interactions.search(block, pull, parents)
        spent = 0
        for score, terms in sorted(scored, key=lambda pair: -pair[0]):
            if score < _LOWEST_SCORE or spent > _NEW_FEATURES:
                break
            for term in terms:
                if term not in proposed and self._is_open(term):
                    proposed[term] = None
                    spent += self.design.size(term)
        return list(proposed)

    def _is_open(self, term: Term) -> bool:
        # A projection is itself a fit: as a line it would bring its noise in for free.
        refits = any(axis >= self.covariates and shape == "line" for axis, shape in term.factors)
        return not (refits or term in self.variances or term in self.refused)

    def _project(self) -> list[Term]:
        """Terms that bend each block's linear trend, or the sum of its terms in one covariate.

        One such curve does the work of many products in tanh(x·β), a(x₁)·b(x₂) or exp(−‖x‖²).
        """
        lines = self.design.features(self.lines)
        gram = lines @ lines.T + 1e-3 * np.eye(len(lines))
        terms = []
        for block in range(len(self.multipliers)):
            own = {t: c for t, c in self.coefficients.items() if t.block == block}
            direction = np.linalg.solve(gram, lines @ self.design.total(own))
            singles = {t: c for t, c in own.items() if len(t.factors) == 1 or t.pooled}
            terms.append(replace(self.lines, block=block))
            for sum_of in ({self.lines: direction}, singles):
                values = self.design.total(sum_of)
                if values.var() > 1e-2 * self.noise:
                    self.projections.append((sum_of, Axis.fit(values)))
                    self.design.add_axis(self.projections[-1][1], values)
                    terms.append(Term(block, ((len(self.design.axes) - 1, "curve"),)))
        return terms

    def _leading_axes(self) -> list[int]:
        """The covariates, or as many as can be tried together, the most telling first."""
        scores = np.zeros(self.covariates)
        for block, multiplier in enumerate(self.multipliers):
            pull = multiplier * (self.target - self.target.mean())
            for score, (term, *_) in main_effects(self.design, block, pull):
                axis = term.factors[0][0]
                scores[axis] = max(scores[axis], score)
        return np.argsort(-scores, kind="stable")[:WIDEST].tolist()

"""Sparse kernel regression: a Gaussian process whose kernel is a sum of terms that earn a place.

The model is Σ_b multiplier_b · g_b(x), with one function g for each *block*. Plain regression has
one block with multiplier 1; the residual loss has one with multiplier T − p. Each round proposes
the terms that the residuals point at, then keeps those that raise the marginal likelihood.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from geonudge.nuisance.kernel_axes import Axis, Coded
from geonudge.nuisance.kernel_evidence import Moments, weigh_groups
from geonudge.nuisance.kernel_terms import WIDEST, Design, Interactions, Term, main_effects

_ROUNDS = 6
_NEW_FEATURES = 130
_LOWEST_SCORE = 5.0


@dataclass(frozen=True)
class KernelModel:
    """A fitted model. Each projection is a new axis along a weighted sum of `lines`."""

    blocks: int
    coefficients: dict[Term, np.ndarray]
    lines: Term
    projections: tuple[tuple[np.ndarray, Axis], ...]

    def predict(self, rows: Coded) -> np.ndarray:
        """Each block's function (blocks, n)."""
        design = Design.of(rows)
        lines = design.features(self.lines)
        for direction, axis in self.projections:
            design.add_axis(axis, direction @ lines)
        functions = np.zeros((self.blocks, len(rows)))
        for term, coefficients in self.coefficients.items():
            functions[term.block] += coefficients @ design.features(term)
        return functions


def fit_kernels(
    rows: Coded, target: np.ndarray, multipliers: np.ndarray, logistic: bool = False
) -> KernelModel:
    """Fit `target` (n,) with `multipliers` (blocks, n). A logistic model gives log odds."""
    scale = 1.0 if logistic else float(np.sqrt(np.mean(target**2))) or 1.0
    search = _Search(rows, target / scale, multipliers, logistic)
    search.refit([])
    for index in range(_ROUNDS):
        before = set(search.coefficients)
        search.refit(search.propose(project=index in (0, 2)))
        if index > 0 and set(search.coefficients) <= before:
            break
    if logistic:
        search.refit([])
    coefficients = {term: values * scale for term, values in search.coefficients.items()}
    return KernelModel(len(multipliers), coefficients, search.lines, tuple(search.projections))


class _Search:
    """The state of one fit."""

    def __init__(
        self, rows: Coded, target: np.ndarray, multipliers: np.ndarray, logistic: bool
    ) -> None:
        self.target, self.multipliers, self.logistic = target, multipliers, logistic
        self.design = Design.of(rows)
        self.fitted, self.noise = np.zeros(len(rows)), 1.0
        self.covariates = len(rows.axes)
        leading = self._leading_axes()
        self.lines = Term(0, tuple((axis, "line") for axis in leading), pooled=True)
        self.interactions = Interactions(self.design, leading)
        self.projections: list[tuple[np.ndarray, Axis]] = []
        self.variances = {Term(block): 1.0 for block in range(len(multipliers))}
        self.variances[self.lines] = 0.1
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
        posterior = weigh_groups(
            Moments(matrix @ matrix.T, matrix @ response, response @ response, len(root)),
            sizes,
            np.array([start[term] for term in terms]),
            np.array([self._toll(term) for term in terms]),
            self.noise,
            learn_noise=not self.logistic,
        )
        kept = [terms[index] for index in np.flatnonzero(posterior.kept)]
        pieces = np.split(posterior.coefficients, np.cumsum(sizes[posterior.kept])[:-1])
        self.noise = posterior.noise
        self.variances = dict(zip(kept, posterior.variances, strict=True))
        self.coefficients = dict(zip(kept, pieces, strict=True))
        self.values = {term: self.coefficients[term] @ parts[term] for term in kept}
        self.fitted = np.sum([self.multipliers[t.block] * self.values[t] for t in kept], axis=0)
        self.refused = set(terms) - set(kept)

    def propose(self, project: bool) -> list[Term]:
        """The most promising new terms, up to a budget of features."""
        scored: list[tuple[float, list[Term]]] = []
        proposed: dict[Term, None] = {}
        if project:
            proposed = dict.fromkeys(self._project())
        parents = {t.factors: v for t, v in self.values.items() if t.factors and not t.pooled}
        for block, pull in enumerate(self.multipliers * self.residuals()):
            scored += main_effects(self.design, block, pull)
            scored += self.interactions.search(block, pull, parents)
        spent = 0
        for score, terms in sorted(scored, key=lambda pair: -pair[0]):
            if score < _LOWEST_SCORE or spent > _NEW_FEATURES:
                break
            for term in terms:
                if not (term in proposed or term in self.variances or term in self.refused):
                    proposed[term] = None
                    spent += self.design.size(term)
        return list(proposed)

    def _project(self) -> list[Term]:
        """Terms that bend each block's own linear trend, as exp(x·β) or tanh(x·β) would need."""
        lines = self.design.features(self.lines)
        blocks = range(len(self.multipliers))
        terms = [Term(block, self.lines.factors, pooled=True) for block in blocks]
        functions = np.zeros(self.multipliers.shape)
        for term, values in self.values.items():
            functions[term.block] += values
        gram = lines @ lines.T + 1e-3 * np.eye(len(lines))
        for block, direction in enumerate(np.linalg.solve(gram, lines @ functions.T).T):
            trend = direction @ lines
            if trend.var() > 1e-3 * self.noise:
                self.projections.append((direction, Axis.fit(trend)))
                self.design.add_axis(self.projections[-1][1], trend)
                axis = len(self.design.axes) - 1
                terms += [Term(block, ((axis, "curve"),))]
        return terms

    def _leading_axes(self) -> list[int]:
        """The covariates most related to the target, if there are too many to try them all."""
        scores = np.zeros(self.covariates)
        if self.covariates > WIDEST:
            for block, multiplier in enumerate(self.multipliers):
                pull = multiplier * (self.target - self.target.mean())
                for score, (term,) in main_effects(self.design, block, pull):
                    axis = term.factors[0][0]
                    scores[axis] = max(scores[axis], score)
        return np.sort(np.argsort(-scores, kind="stable")[:WIDEST]).tolist()

    def _toll(self, term: Term) -> float:
        """The log evidence that a term must add: more, the more rivals it was picked from."""
        if not term.factors:
            return -np.inf
        if term.pooled:
            return 0.5
        steps = sum(not isinstance(shape, str) for _, shape in term.factors)
        return 0.8 * len(term.factors) * np.log(self.covariates + 1) + 2.5 * steps

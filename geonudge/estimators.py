"""Nudge policies and nudge effects for arrays and data frames."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from geonudge.effects.gains import View
from geonudge.effects.interval import Interval
from geonudge.errors import InputError
from geonudge.evidence.fixed import fixed_effects
from geonudge.evidence.rehearsal import Rehearsal
from geonudge.evidence.stages import learn
from geonudge.evidence.verdict import assess
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.inputs import Columns, as_groups, as_matrix, as_vector
from geonudge.nuisance.network import choose_device
from geonudge.nuisance.sample import MOST_UNITS, Sample
from geonudge.nuisance.threads import calling, one_thread
from geonudge.policy.budgets import allocate
from geonudge.policy.limits import Limits
from geonudge.policy.offers import Menu, Offer, Terms, allowed
from geonudge.policy.priors import Prior
from geonudge.policy.rules import Settings

MOST_UNSUPPORTED = 0.1
# The nudge that stands for an infinitesimal one, in SDs of the treatment.
SMALL = 0.005
_BATCH = 65_536


class NudgePolicy(BaseEstimator):
    """Learn which nudge to give each unit so that the outcome rises most.

    Parameters
    ----------
    prior
        From `geonudge.priors`: the nudges, and the share of the units that each may go to.
    share
        The most units to treat, as a share of all.
    bounds
        (low, high), or one pair for each treatment, that the nudged treatment stays inside.
        None leaves an end open.
    use_treatment
        Whether a nudge may depend on the current treatment. If not, `predict` needs no T.
    policy_covariates
        The names or positions of the only columns of X that a nudge may depend on.
    outcome_model
        A scikit-learn-style regressor, given the columns of T and then those of X. By default,
        held-out loss chooses among sparse networks and boosted trees.
    method
        "smoothed", "paper" (Algorithm 1) or "bottleneck".
    ratio
        "midpoint", "first_order" or "score_matching".
    support
        Whether to mask nudges that lead to where no like unit was observed.
    beta, gamma
        The entropy's weight, and the gain that a nudge must exceed, in the outcome's units.

    Attributes
    ----------
    effect_
        The held-out mean gain per unit, with its 95% interval.
    verdict_, reasons_, notes_, evidence_
        As in a study's summary. If the verdict is inconclusive, `predict` warns and gives the
        best guess.
    atoms_, prices_
        The nudges (m, d) and the price of each one's cap.

    Examples
    --------
    >>> from geonudge import priors, synthetic
    >>> rows = synthetic.table(2000, 5, 1)
    >>> policy = NudgePolicy(priors.Normal(0.5)).fit(rows.Y, rows.T, X=rows.X)
    >>> policy.verdict_, policy.predict(rows.X, T=rows.T).shape
    ('supported', (2000, 1))
    """

    def __init__(
        self,
        prior: Prior,
        *,
        share: float = 1.0,
        bounds: Any = None,
        use_treatment: bool = True,
        policy_covariates: Any = None,
        outcome_model: Any = None,
        method: str = "smoothed",
        ratio: str = "midpoint",
        support: bool = True,
        beta: float | None = None,
        gamma: float = 0.0,
        device: str = "auto",
        seed: int = 0,
    ) -> None:
        self.prior = prior
        self.share = share
        self.bounds = bounds
        self.use_treatment = use_treatment
        self.policy_covariates = policy_covariates
        self.outcome_model = outcome_model
        self.method = method
        self.ratio = ratio
        self.support = support
        self.beta = beta
        self.gamma = gamma
        self.device = device
        self.seed = seed

    @one_thread()
    def fit(self, Y: Any, T: Any, X: Any = None, groups: Any = None) -> "NudgePolicy":
        """Learn from outcomes Y (n,), treatments T (n, d) and covariates X (n, p).

        Rows with the same label in `groups` (n,) share a fold, and their errors may be correlated.
        """
        sample, self._columns = _sample(Y, T, X, groups, self.seed)
        self._names = list(T.columns) if isinstance(T, pd.DataFrame) else None
        self._menu = menu = self._menu_for(sample)
        view = View.of(self.use_treatment, self._policy_names(), sample.sources)
        learner = self.outcome_model
        settings = Settings(self.method, self.ratio, self.support, view, learner, menu.device)
        terms, treated = Terms.open(len(sample)), self.share * len(sample)
        limits = Limits(count=treated, atom_counts=menu.atom_counts(treated))
        with calling(learner):
            fitted = learn(sample, menu, settings)
            rehearsal = Rehearsal(fitted, sample, menu, terms)
            found = assess(rehearsal, limits)
        self._design, self._rule = fitted.design, fitted.rule
        units = rehearsal.offers[-1].units(terms)
        self._prices = allocate(units, limits, **menu.solver).prices
        self.effect_, self.evidence_ = found.effect, found.evidence
        self.verdict_, self.reasons_, self.notes_ = found.verdict, found.reasons, found.notes
        self.atoms_, self.prices_ = menu.atoms, self._prices.atoms
        self.n_features_in_ = len(self._columns.columns)
        return self

    def predict(self, X: Any = None, T: Any = None) -> np.ndarray:
        """The nudges (n, d) at the fitted prices; a row of zeros where none helps."""

        def nudges(offer: Offer, terms: Terms) -> np.ndarray:
            return offer.nudges(self._prices.choose(offer.units(terms)), self._menu.atoms)

        found = self._apply(X, T, nudges)
        if self.reasons_:
            warnings.warn(f"These nudges are only a best guess. {self.reasons_[0]}", stacklevel=2)
        return found

    def gains(self, X: Any = None, T: Any = None) -> np.ndarray:
        """The predicted gain (n, m) of each nudge in `atoms_`; −inf where it is masked.

        With the method "paper" there is one column, for the unit's own nudge.
        """
        return self._apply(
            X, T, lambda offer, _: np.where(offer.allowed, offer.proposal.gains.dense(), -np.inf).T
        )

    @one_thread()
    def _apply(self, X: Any, T: Any, read: Callable[[Offer, Terms], np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        treatment = self._treatment(T, X)
        context, results = self._columns.encode(X, len(treatment)), []
        for rows in np.array_split(np.arange(len(context)), len(context) // _BATCH + 1):
            state = self._design.observe(treatment[rows], context[rows])
            proposal = self._rule.propose(state)
            mask = allowed(self._design, self._menu, state, proposal.options(self._menu.atoms))
            results.append(read(Offer(proposal, mask), Terms(rows, np.ones(len(rows), bool))))
        return np.vstack(results)

    def _treatment(self, T: Any, X: Any) -> np.ndarray:
        count = self._menu.atoms.shape[1]
        if T is None and (X is None or not self._menu.blind):
            raise InputError(
                "This policy's nudges depend on the current treatment. Give T to predict, or fit "
                "with use_treatment=False and no bounds."
            )
        if T is None:
            return np.zeros((len(X), count))
        if self._names and isinstance(T, pd.DataFrame) and set(self._names) <= set(T.columns):
            T = T[self._names]
        treatment = as_matrix(T, "T")
        if treatment.shape[1] != count:
            raise InputError(
                f"T has {treatment.shape[1]} columns, but fit saw {count}. Give those."
            )
        return treatment

    def _menu_for(self, sample: Sample) -> Menu:
        if not isinstance(self.prior, Prior):
            raise InputError(f"prior is {self.prior!r}. Give one such as gn.priors.Normal(0.5).")
        if not (isinstance(self.share, Real) and 0 < self.share <= 1):
            raise InputError(f"share is {self.share!r}. Give a number above 0 and at most 1.")
        for name, value in (("gamma", self.gamma), ("beta", self.beta or 0)):
            if not (isinstance(value, Real) and 0 <= value < np.inf):
                raise InputError(f"{name} is {value!r}. Give a finite number, 0 or more.")
        bounds = None if self.bounds is None else _bounds(self.bounds, sample.own.shape[1])
        menu = Menu.of(
            self.prior,
            sample,
            self.method,
            bounds=bounds,
            gamma=self.gamma,
            beta=self.beta,
            seed=self.seed,
            device=choose_device(self.device),
        )
        return replace(menu, blind=not self.use_treatment and menu.bounds is None)

    def _policy_names(self) -> list[str] | None:
        if self.policy_covariates is None:
            return None
        given, known = self.policy_covariates, self._columns.columns
        by_place = dict(enumerate(known)) | {name: name for name in known}
        names = [given] if isinstance(given, str | int) else given
        return [str(by_place.get(name, name)) for name in names]


@one_thread()
def nudge_effect(
    Y: Any,
    T: Any,
    X: Any = None,
    *,
    nudge: Any,
    groups: Any = None,
    outcome_model: Any = None,
    ratio: str = "midpoint",
    seed: int = 0,
) -> Interval:
    """The mean change of Y if every unit's treatments T (n, d) change by `nudge` (d,).

    The estimate is doubly robust and cross-fitted. It warns if the nudge leads many units to where
    no like unit was observed. If T is a frame, `nudge` may be a dict of the columns that change.
    The other arguments are as for `NudgePolicy`.

    >>> from geonudge import synthetic
    >>> rows = synthetic.table(2000, 5, 2)
    >>> effect = nudge_effect(rows.Y, rows.T, X=rows.X, nudge=[0.5, 0])
    >>> bool(abs(effect.estimate - rows.effect([0.5, 0]).mean()) < 3 * effect.standard_error)
    True
    """
    sample = _sample(Y, T, X, groups, seed)[0]
    if isinstance(nudge, dict | pd.Series) and isinstance(T, pd.DataFrame):
        if unknown := [name for name in dict(nudge) if name not in T.columns]:
            raise InputError(f"nudge names {unknown[0]!r}. Choose among {list(T.columns)}.")
        nudge = [nudge.get(name, 0) for name in T.columns]
    step = as_vector(np.ravel(nudge), "nudge")
    if len(step) != sample.own.shape[1]:
        raise InputError(
            f"nudge is {nudge}. Give a number for each of T's {sample.own.shape[1]} columns."
        )
    if not step.any():
        return Interval(0.0, 0.0, 0.0, 0.0)
    settings = Settings(ratio=ratio, learner=outcome_model)
    with calling(outcome_model):
        (effect,), (unsupported,) = fixed_effects(sample, step[None], settings, seed)
    if unsupported > MOST_UNSUPPORTED:
        warnings.warn(
            f"For {unsupported:.0%} of the rows, the nudge {step.tolist()} leads to where no like "
            "row was observed, so the estimate extrapolates. Try a smaller nudge.",
            stacklevel=3,
        )
    return effect


@one_thread()
def causal_derivative(
    Y: Any, T: Any, X: Any = None, *, groups: Any = None, outcome_model: Any = None, seed: int = 0
) -> list[Interval]:
    """The average slope of Y in each treatment: a small nudge's effect, per unit of the nudge.

    >>> from geonudge import synthetic
    >>> rows = synthetic.table(2000, 5, 1)
    >>> (slope,) = causal_derivative(rows.Y, rows.T, X=rows.X)
    >>> bool(abs(slope.estimate - rows.effect([1e-4]).mean() / 1e-4) < 3 * slope.standard_error)
    True
    """
    sample = _sample(Y, T, X, groups, seed)[0]
    sizes = SMALL * sample.own.std(axis=0)
    with calling(outcome_model):
        effects = fixed_effects(sample, np.diag(sizes), Settings(learner=outcome_model), seed)[0]
    return [effect.times(1 / size) for effect, size in zip(effects, sizes.tolist(), strict=True)]


def _bounds(given: Any, treatments: int) -> np.ndarray:
    """Pairs (d, 2), in which None has become an open end."""
    refusal = InputError(f"bounds is {given!r}. Give (low, high), or one pair a treatment.")
    try:
        pairs = np.broadcast_to(np.array(given, dtype=float), (treatments, 2))
    except (TypeError, ValueError):
        raise refusal from None
    pairs = np.where(np.isnan(pairs), [-np.inf, np.inf], pairs)
    if not (pairs[:, 0] < pairs[:, 1]).all():
        raise refusal
    return pairs


def _sample(Y: Any, T: Any, X: Any, groups: Any, seed: int) -> tuple[Sample, Columns]:
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**31):
        raise InputError(f"seed is {seed!r}. Give a whole number from 0 to 2**31 − 1.")
    outcome = as_vector(Y, "Y")
    treatment, clusters = as_matrix(T, "T", len(outcome)), as_groups(groups, len(outcome))
    columns, rows = Columns.fit(X, len(outcome)), thinned(len(outcome), MOST_UNITS, seed)
    sources = [str(name) for name in columns.sources]
    names = T.columns if isinstance(T, pd.DataFrame) else range(treatment.shape[1])
    sample = Sample(
        outcome[rows],
        treatment[rows],
        columns.encode(X, len(outcome))[rows],
        sources,
        np.arange(len(sources)),
        clusters[None, rows],
        [*(name if isinstance(name, str) else f"T[{name}]" for name in names), "Y"],
    )
    return sample, columns

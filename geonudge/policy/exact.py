"""The transport program with no entropy, by POT's network simplex."""

import warnings

import numpy as np

from geonudge.errors import InputError
from geonudge.policy.kernel import bad_row


def solve_exactly(
    gains: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
    allow_null: bool,
    most_pivots: int | None,
) -> tuple[np.ndarray, float, np.ndarray | None]:
    """Prices (m,), the L1 error of the column means, and the plan (n, m) or None if unfinished.

    `masses` (n,) sum to 1. With `allow_null`, `weights` (m,) are caps and rows sum to at most 1.
    """
    used, weighted = weights > 0, masses > 0
    options = gains[:, used]
    if allow_null:
        # A nudge that gains nothing must lose its tie with the null nudge.
        options = np.column_stack([np.where(options <= 0, -np.inf, options), np.zeros(len(gains))])
    usable = np.isfinite(options.max(axis=1)) & (gains.max(axis=1) < np.inf)
    if not usable.all():
        raise bad_row(gains[usable.argmin()], int(usable.argmin()), weights)
    rows, supply, demand = options[weighted], masses[weighted], weights[used]
    if allow_null:
        # A spare row takes up what is left of the caps. It always reaches the null column too,
        # which fixes that column's price as the lowest.
        rows = np.vstack([rows, np.zeros(rows.shape[1])])
        supply, demand = np.append(supply, demand.sum() + 1), np.append(demand, 2)
    flows, duals, finished = _simplex(rows, supply, demand, most_pivots)
    duals -= duals[-1] if allow_null else demand @ duals
    prices, plan = np.zeros(len(weights)), np.zeros(gains.shape)
    prices[used] = duals[:-1].clip(0) if allow_null else duals
    shares = np.zeros(options.shape)
    shares[np.arange(len(options)), (options - duals).argmax(axis=1)] = 1
    sent = flows[: weighted.sum()]
    routed = sent.sum(axis=1) > 0  # rounding may lose a row of almost no weight
    shares[np.flatnonzero(weighted)[routed]] = sent[routed] / sent[routed].sum(axis=1)[:, None]
    plan[:, used] = shares[:, : used.sum()]
    errors = masses @ plan - weights
    residual = float(np.abs(errors.clip(0) if allow_null else errors).sum())
    return prices, residual, plan if finished else None


def _simplex(
    gains: np.ndarray, supply: np.ndarray, demand: np.ndarray, most_pivots: int | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The best flows (n, m), the columns' prices (m,), and whether the optimum was reached."""
    import ot

    costs = gains.max(axis=1, keepdims=True) - gains
    forbidden = np.isinf(costs)
    scale = float(costs[~forbidden].max()) or 1.0
    # A detour around a forbidden pair passes each column at most once, so it always costs less.
    costs = np.ascontiguousarray(np.where(forbidden, min(gains.shape) + 2, costs / scale))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        flows, log = ot.emd(supply, demand, costs, numItermax=most_pivots or 2**62, log=True)
    finished = log["warning"] is None
    if finished and (stuck := flows[forbidden].sum()) > 1e-12:
        raise InputError(
            f"The forbidden pairs leave {stuck:.3g} of the atoms' weight with no unit to take it. "
            "Allow more pairs, change the weights, or pass allow_null=True."
        )
    flows[forbidden] = 0
    return flows, -scale * log["v"], finished

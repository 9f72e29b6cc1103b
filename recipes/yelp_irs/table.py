"""Table 2 of Marmarelis et al. (2024), scored against noise-free truth on fresh businesses.

    python recipes/yelp_irs/table.py [--yelp FILE --irs FILE] [--trials 10] [--paper-grid]

Each trial learns from half of the businesses and moves 1,000 of the others, under a normal prior
of 1 degree. The paper's learners see coordinates and covariates, and choose among 1,000 nudges.
geonudge runs study.yaml with that prior, so it also sees incomes, and has its usual 32 nudges.
It needs xgboost (or xgboost-cpu). For the data, see shops.py.
"""

import tempfile

import numpy as np
import pandas as pd
from shops import PLACE, Shops, arguments
from sklearn.model_selection import GridSearchCV
from xgboost import XGBRegressor

import geonudge as gn
from geonudge.data.locations import move
from geonudge.maps.model import Model
from geonudge.nuisance.design import Design
from geonudge.nuisance.folds import FOLDS
from geonudge.nuisance.sample import Sample

QUICK_GRID = {"max_depth": [4, 8], "n_estimators": [200], "learning_rate": [0.07]}
PAPER_GRID = {"max_depth": range(3, 11), "n_estimators": range(4000, 20001, 4000)}
DEGREE_M = 111_200


def outcome_model(train, covariates, describe, grid):
    """XGBoost on the covariates and `describe(lonlat)`, as a function of businesses and places."""

    def columns(frame, lonlat):
        return np.hstack([describe(lonlat), frame[covariates]])

    search = GridSearchCV(XGBRegressor(learning_rate=0.01), grid, cv=5)
    search.fit(columns(train, train[PLACE].to_numpy()), train["revenue"])
    return lambda frame, lonlat: search.predict(columns(frame, lonlat))


def ratios(train, fresh, covariates, nudges, kind):
    """η (n, m) of the fresh businesses, with coordinates as two plain amounts."""
    rows, columns = np.arange(len(train)), np.arange(len(covariates))
    arrays = (train[names].to_numpy(float) for names in ("revenue", PLACE, covariates))
    sample = Sample(*arrays, covariates, columns, rows[None], [*PLACE, "revenue"])
    design = Design.fit(sample, nudges, rows % FOLDS, ratio=kind)
    state = design.observe(fresh[PLACE].to_numpy(), fresh[covariates].to_numpy(float))
    return np.column_stack([design.ratio(state, nudge) for nudge in nudges])


def best_gain(truth, weights=None):
    """The mean gain of the exact program on the true gains (n, m)."""
    plan = gn.transport(truth, weights, beta=0, allow_null=True).plan()
    return (plan * truth).sum() / len(truth)


def papers_learners(shops, train, fresh, nudges, grid):
    """Each learner's true gain, the best possible, and its share of moves to no known income."""
    covariates, here = shops.study["covariates"], fresh[PLACE].to_numpy()
    pairs = fresh.iloc[np.repeat(np.arange(len(fresh)), len(nudges))]
    ends = (here[:, None] + nudges).reshape(-1, 2)

    def gains(model):
        return model(pairs, ends).reshape(len(fresh), -1) - model(fresh, here)[:, None]

    model = outcome_model(train, covariates, lambda lonlat: lonlat, grid)
    told = outcome_model(train, covariates, lambda at: np.hstack([at, shops.people(at)]), grid)
    naive, residual = gains(model), fresh["revenue"].to_numpy() - model(fresh, here)
    truth, lost = gains(shops.revenue), np.isnan(shops.people(ends)[:, 0]).reshape(naive.shape)

    def robust(kind):
        return naive + (ratios(train, fresh, covariates, nudges, kind) - 1) * residual[:, None]

    learners = {
        "Robust OT": robust("first_order"),
        "Naive OT": naive,
        "SMD OT": robust("score_matching"),
        "Naive OT, told the incomes and kept to them": np.where(lost, -np.inf, gains(told)),
    }
    best = best_gain(truth)
    for name, believed in learners.items():
        plan = gn.transport(believed, beta=0, allow_null=True).plan()
        yield name, (plan * truth).sum() / len(fresh), best, (plan * lost).sum() / plan.sum()


def geonudge_default(shops, train, fresh, seed):
    east = round(DEGREE_M * np.cos(np.radians(train["latitude"].median())))
    nudge = {"normal": [f"{east} m", f"{DEGREE_M} m"]}
    study = shops.study | {"nudge": nudge, "budget": {}, "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        fitted = gn.run(study | {"table": train}, f"{folder}/fitted", progress=False)
        later = study | {"table": fresh.drop(columns="revenue"), "outcome": {}}
        maps = gn.plan(fitted, later, f"{folder}/fresh", progress=False).maps
        steps = np.column_stack([maps["nudge_east"], maps["nudge_north"]])
        menu = Model.load(f"{fitted.path}/model").menu
    here, moved = fresh[PLACE].to_numpy(), steps.any(axis=1)
    gain, *truth = (
        shops.revenue(fresh, move(here, step)) - shops.revenue(fresh, here)
        for step in [steps, *menu.atoms]
    )
    lost = np.isnan(shops.people(move(here, steps))[:, 0]).sum() / max(moved.sum(), 1)
    return "geonudge", gain.mean(), best_gain(np.column_stack(truth), menu.weights), lost


def table(shops, trials, size, grid):
    """A row for each learner. Effects are in SDs of the observed revenue."""
    rows = []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        frame = shops.draw(rng).sample(frac=1, random_state=rng)
        train, fresh = frame[: len(frame) // 2], frame[len(frame) // 2 :][:size]
        found = list(papers_learners(shops, train, fresh, rng.normal(size=(size, 2)), grid))
        found.append(geonudge_default(shops, train, fresh, seed))
        spread = frame["revenue"].std()
        rows += [(name, gain / spread, best / spread, lost) for name, gain, best, lost in found]
    runs = pd.DataFrame(rows, columns=["learner", "effect", "best", "lost"])
    runs = runs.groupby("learner", sort=False)
    return runs.mean().assign(error=runs["effect"].sem())


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--size", type=int, default=1000, help="fresh businesses, and nudges")
    parser.add_argument("--paper-grid", action="store_true", help="the paper's slow XGBoost search")
    given = parser.parse_args()
    shops = Shops(given.yelp, given.irs, given.gazetteer)
    found = table(shops, given.trials, given.size, PAPER_GRID if given.paper_grid else QUICK_GRID)
    kind = "Yelp businesses" if given.yelp else "New York food stores"
    print(f"{len(shops.frame):,} {kind}, made-up revenue, {given.trials} trials\n")
    print("| Learner | Effect (SE) | Best with its nudges | Moves to no known income |")
    print("|---|---|---|---|")
    for row in found.itertuples():
        effect = f"{row.effect:.2f} ({row.error:.2f})"
        print(f"| {row.Index} | {effect} | {row.best:.2f} | {row.lost:.1%} |")

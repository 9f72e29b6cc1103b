import numpy as np

from geonudge.evidence.stages import learn
from geonudge.maps.packing import pack, unpack
from geonudge.nuisance.sample import Sample
from geonudge.policy.offers import Menu
from geonudge.policy.rules import Settings

MENU = Menu(np.ones((1, 1)), np.ones(1), False)


def learned(slope, covariates):
    """The rule for an outcome of `slope`(X) × T, and the share of the slope that it explains."""
    rng = np.random.default_rng(0)
    X, T = rng.normal(size=(2, 3000, covariates)), rng.normal(size=(3000, 1))
    Y = slope(X[0]) * (T[:, 0] + 2) + 0.3 * rng.normal(size=3000)
    columns = np.arange(covariates)
    sample = Sample(Y, T, X[0], list(map(str, columns)), columns, np.arange(3000)[None], [*"TY"])
    fitted = learn(sample, MENU, Settings())
    rule, fresh = unpack(*pack(fitted.rule), "cpu"), fitted.design.observe(T, X[1])
    errors = rule.propose(fresh).gains.dense()[0] - slope(X[1])
    return rule, 1 - np.mean(errors**2) / slope(X[1]).var()


def test_a_stored_rule_keeps_the_thresholds_of_a_gain_that_jumps():
    rule, explained = learned(lambda X: np.sign(X[:, :3] - [0.3, -0.4, 0.6]).sum(axis=1), 4)
    assert len(rule.view.extras.cuts.columns) and explained > 0.95


def test_a_stored_rule_keeps_the_radius_of_a_gain_that_reads_every_covariate():
    rule, explained = learned(lambda X: 4 * np.square(X).mean(axis=1), 30)
    assert rule.view.extras.radius is not None and explained > 0.95

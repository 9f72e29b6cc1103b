import numpy as np
import pytest

from geonudge.effects import lightening
from geonudge.evidence.stages import learn
from geonudge.nuisance.sample import Sample
from geonudge.policy.offers import Menu
from geonudge.policy.rules import Settings


@pytest.fixture(scope="module")
def learned():
    """Column 3 confounds, and the effect jumps with column 7. Only column 0 is a plain one."""
    rng, count = np.random.default_rng(0), 6000
    context = rng.normal(size=(count, 12)).astype("f4")
    treatment = context[:, 3:4] + rng.normal(size=(count, 1))
    slope = 1 + 2 * (context[:, 7] > 0.4)
    outcome = slope * treatment[:, 0] + context[:, 3] + 0.3 * rng.normal(size=count)
    names, blocks = list("abcdefghijkl"), np.arange(count)[None]
    sample = Sample(outcome, treatment, context, names, np.array([0]), blocks, ["t", "y"])
    menu = Menu(np.array([[0.2], [0.4]]), np.ones(2) / 2, capped=False)
    return sample, learn(sample, menu, Settings()), menu


def offer(light, sample, menu):
    state = light.design.observe(sample.treatment, sample.context[:, light.kept])
    return light.rule.propose(state).gains.dense(), light.design.allows(state, menu.atoms)


def test_idle_columns_go_while_gains_and_support_stay(learned):
    sample, fitted, menu = learned
    given = fitted.design, fitted.rule, sample
    light = lightening.lighten(*given)
    assert {0, 3, 7} <= set(light.kept) and len(light.kept) < 12
    gains, allowed = offer(light, sample, menu)
    before, was_allowed = offer(lightening.Light.whole(*given), sample, menu)
    change = np.square(gains - before).mean(axis=1).sum() / before.var(axis=1).sum()
    assert change <= lightening.MOST_OF_VARIANCE
    assert (allowed == was_allowed).mean() > 0.995


def test_models_that_one_unit_cannot_spare_stay_whole(learned, monkeypatch):
    sample, fitted, _ = learned
    monkeypatch.setattr(lightening, "MOST_PEAK", 1e-6)
    light = lightening.lighten(fitted.design, fitted.rule, sample)
    assert light.rule is fitted.rule and len(light.kept) == 12

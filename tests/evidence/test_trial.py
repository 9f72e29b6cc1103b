import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from geonudge.evidence.stages import prepare
from geonudge.evidence.trial import HeldOut, Trial
from geonudge.nuisance.outcome import fit_outcome
from geonudge.nuisance.sample import Sample
from geonudge.policy.offers import Menu
from geonudge.policy.rules import Settings
from geonudge.synthetic import table

ROWS = 12_000


@pytest.mark.parametrize("kind", ["smooth", "zeros", "steps", "saturating"])
def test_the_direct_weight_values_a_plan_that_reads_the_dose_with_no_outcome_model(kind):
    rows, step = table(ROWS, 4, 1, kind=kind, strength=3), 1.0 if kind == "steps" else 0.5
    everyone = np.arange(ROWS)
    noiseless = rows.response(rows.T)
    sample = Sample(noiseless, rows.T, rows.X, [*"abcd"], np.arange(4), everyone[None], [*"TY"])
    design, lesson, _ = prepare(sample, Menu(np.array([[step]]), np.ones(1), False), Settings())
    model = fit_outcome(lesson, learner=DummyRegressor())
    trial = Trial(design, model, lesson.state, noiseless, everyone)
    nudges = step * ((rows.effect([step]) > 0)[:, None] & (rows.T < 0.25))
    held_out = HeldOut(sample, [trial], ROWS)
    value = held_out.interval(held_out.score([trial.weigh(nudges)]))
    assert design.lumpy == (kind != "smooth")
    assert value.estimate == pytest.approx(rows.effect(nudges).mean(), rel=0.1)

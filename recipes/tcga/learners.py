"""The paper's four learners, geonudge's default, and a gradient policy. Each gives fresh nudges.

The ablations share one outcome model and the paper's first-order ratio, so they use geonudge's
parts. The benchmark tests extrapolation, so the support mask is off.
"""

import warnings
from dataclasses import replace

import numpy as np
import torch

import geonudge as gn
from geonudge.effects.correction import pseudo_outcomes
from geonudge.effects.gains import View
from geonudge.effects.heads import Head
from geonudge.evidence.stages import prepare
from geonudge.nuisance.network import columns, tensor
from geonudge.nuisance.outcome import fit_networks
from geonudge.nuisance.ratio import MOST_RATIO
from geonudge.nuisance.sample import Sample
from geonudge.policy.offers import Menu
from geonudge.policy.paper import MeanNudge
from geonudge.policy.rules import Settings

COVARIATES_ONLY = View(treatment=False)


def default(seen, fresh, prior, seed):
    policy = gn.NudgePolicy(prior, support=False, seed=seed).fit(seen.Y, seen.T, X=seen.X)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return policy.predict(fresh.X, T=fresh.T), policy.verdict_


class Ablations:
    def __init__(self, seen, fresh, prior, seed):
        units, places = np.arange(len(seen.Y)), np.arange(seen.X.shape[1])
        names = [f"T{column}" for column in range(seen.T.shape[1])]
        sample = Sample(
            seen.Y, seen.T, seen.X, list(map(str, places)), places, units[None], [*names, "Y"]
        )
        self.menu = Menu.of(prior, sample, "paper", beta=0, seed=seed)
        settings = Settings(ratio="first_order", support=False)
        self.design, self.lesson, _ = prepare(sample, self.menu, settings)
        self.model = fit_networks(self.lesson)
        self.fresh = self.design.observe(fresh.T, fresh.X)

    def transport(self, robust, stretch=1):
        """Algorithm 1 with the exact program, for the prior widened by `stretch`."""
        menu = replace(self.menu, atoms=stretch * self.menu.atoms)
        design = self.design if robust else replace(self.design, ratio=None)
        gains = pseudo_outcomes(design, self.model, self.lesson, menu.atoms)
        return MeanNudge.fit(self.lesson, COVARIATES_ONLY, gains, menu)(self.fresh)

    def full(self, robust):
        """A policy network that maximises the estimated effect, with no prior to hold it."""
        state, network = self.lesson.state, self.model.network
        inputs, count = columns(self.model.inputs(state), "cpu"), state.dose.shape[1]
        residual = tensor(self.lesson.outcome - self.model.out_of_fold(state, self.lesson.folds))
        slope = tensor(self.design.ratio.slope(state))

        def loss(nudges, rows):
            moved = inputs[rows] + torch.nn.functional.pad(nudges, (0, inputs.shape[1] - count))
            outcome = network.head(network.hidden(network.standardise(moved))).mean(0).T
            ratio = (nudges * slope[rows]).sum(2).clamp_max(np.log(MOST_RATIO)).exp()
            return -self.model.scale * outcome - robust * (ratio - 1) * residual[rows]

        return Head.fit(self.lesson, COVARIATES_ONLY, np.ones(count), loss)(self.fresh)

    def gradient(self):
        """Up the outcome model's slope: the best of ten steps, at most the prior's typical size."""
        model, fresh = self.model, self.fresh
        steps = 0.01 * np.eye(fresh.dose.shape[1])
        slopes = np.column_stack([model(fresh.nudged(s)) - model(fresh.nudged(-s)) for s in steps])
        cap = np.sqrt(self.menu.weights @ np.square(self.menu.atoms).sum(axis=1))
        direction = slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-30)
        sizes = np.linspace(0, cap, 11)
        best = np.argmax([model(fresh.nudged(size * direction)) for size in sizes], axis=0)
        return sizes[best, None] * direction

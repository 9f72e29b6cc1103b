"""Smoking and weight in NHEFS, from Python. An example, not medical advice.

    python recipes/nhefs/run.py NHEFS.csv

The entry `nhefs` of data_catalog.yaml says where to get the file.
"""

import sys

import pandas as pd

import geonudge as gn

CATEGORIES = ["education", "exercise", "active"]
NUMBERS = ["sex", "race", "age", "wt71", "smokeintensity", "smokeyrs"]


def show(words, effect):
    print(f"{words}: {effect.estimate:+.2f} kg ({effect.low:+.2f} to {effect.high:+.2f})")


people = pd.read_csv(sys.argv[1]).dropna(subset="wt82_71")
X = people[NUMBERS + CATEGORIES].astype(dict.fromkeys(CATEGORIES, "category"))
gained = people.wt82_71
cigarettes = people.smokeintensity + people.smkintensity82_71  # a day in 1982; 0 if they had quit

show("Five more cigarettes a day, for all", gn.nudge_effect(gained, cigarettes, X=X, nudge=5))

policy = gn.NudgePolicy(gn.priors.Choices([-5]), share=0.5, bounds=(0, None))
policy.fit(gained, cigarettes, X=X)
show("Five fewer, for the half whose weight would rise most, per person", policy.effect_)
print(f"The plan is {policy.verdict_}.", *policy.reasons_, *policy.notes_, sep="\n")
print(f"Robustness value: {policy.evidence_['sensitivity']['robustness_value']:.1%}")

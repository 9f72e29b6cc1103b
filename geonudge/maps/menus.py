"""A study's nudges as a menu: to learn from, or to plan with what was learned."""

from dataclasses import replace

import numpy as np

from geonudge.errors import InputError
from geonudge.nuisance.sample import Sample
from geonudge.policy.offers import Menu
from geonudge.policy.priors import Choices
from geonudge.study import Study


def menu_of(study: Study, sample: Sample, method: str, seed: int) -> Menu:
    """The nudges of `study`, for the treatments of `sample`. With none, it is a yes/no study."""
    prior, bounds, names = Choices([1]), None, sample.names[:-1]
    if study.nudge is not None:
        if method == "paper" and study.nudge.cost_factors is not None:
            raise InputError(
                "nudge.cost_factors: the method 'paper' gives averages of the choices, which have "
                "no cost factor. Remove them, or use the method 'smoothed'."
            )
        prior, limits = study.nudge.prior(names), study.nudge.limits(names)
        bounds = limits if np.isfinite(limits).any() else None
    terms = {"bounds": bounds, "gamma": study.gamma, "beta": study.beta, "seed": seed}
    return Menu.of(prior, sample, method, **terms)


def planning_menu(
    study: Study, learned: Menu, sample: Sample, method: str
) -> tuple[Menu, np.ndarray | None]:
    """The `learned` atoms under the terms of `study`, and their cost factors (m,).

    The study may leave out some of the learned nudges, or its `nudge` key altogether.
    """
    projects = study.projects
    sizes = None if projects is None else (projects.min_area or 0.0, projects.max_area)
    if study.nudge is None:
        return replace(learned, gamma=study.gamma, beta=study.beta, sizes=sizes), None
    asked = menu_of(study, sample, method, learned.seed)
    same = np.isclose(asked.atoms[:, None], learned.atoms, rtol=1e-9, atol=0).all(axis=2)
    if not same.any(axis=1).all() or (method == "paper" and not same.any(axis=0).all()):
        raise InputError(
            f"nudge: the models were fitted for the nudges {_listed(learned.atoms)}, and this "
            f"study has {_listed(asked.atoms)}. Keep the fitted sizes, or use `geonudge run`."
        )
    menu = replace(asked, atoms=learned.atoms, weights=asked.weights @ same, sizes=sizes)
    if study.nudge.cost_factors is None:
        return menu, None
    atoms = study.nudge.prior(sample.names[:-1]).atoms(learned.atoms.shape[1])
    factors = np.array(study.nudge.cost_factors)[atoms.origins[~atoms.null]]
    return menu, np.where(same.any(axis=0), factors @ same, 1)


def _listed(atoms: np.ndarray) -> str:
    shown = (" ".join(f"{value:.4g}" for value in atom) for atom in atoms[:6])
    return f"[{', '.join(shown)}{', ...' * (len(atoms) > 6)}]"

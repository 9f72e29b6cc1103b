"""The support rule for moves, and the memory of their destinations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from geonudge.data.locations import cartesian, move
from geonudge.data.places import Places
from geonudge.errors import InputError
from geonudge.nuisance import ground as module
from geonudge.nuisance.ground import Ground, Movers
from geonudge.nuisance.sample import Sample
from geonudge.policy.offers import Menu
from geonudge.policy.priors import Normal


class Land(Places):
    outlines_land = True


def scattered(count, side_m, seed=0, corner=(-74, 40.7)):
    """Points in a square to the north-east of `corner`."""
    return move(
        np.array([corner], float), np.random.default_rng(seed).uniform(0, side_m, (count, 2))
    )


def movers(ground, lonlat):
    none = np.empty((len(lonlat), 0), np.float32)
    return Movers(ground, lonlat, ground.describe(lonlat), none, none, none)


@given(
    st.integers(0, 99), st.floats(-180, 180), st.floats(-60, 80), st.sampled_from([Places, Land])
)
def test_support_equals_brute_force(seed, longitude, latitude, places):
    lonlat = scattered(150, 3000, seed, (longitude, latitude))
    ground, nudges = (
        Ground.fit(lonlat, places()),
        np.random.default_rng(seed).normal(0, 600, (4, 2)),
    )
    sites = ground.sites + ground.centre
    spacings = np.sort(cdist(sites, sites))[:, 10]
    radius = np.quantile(spacings, 0.95) + 1e-3
    reach = 2 if places is Land else 0.8
    start = np.sort(cdist(cartesian(lonlat), sites))[:, 9] <= radius
    for found, nudge in zip(ground.allows(movers(ground, lonlat), nudges), nudges, strict=True):
        distances = cdist(cartesian(move(lonlat, nudge)), sites)
        near = distances.min(axis=1) <= reach * spacings[np.argsort(distances)[:, :10]].min(axis=1)
        assert (found == (start & near & (np.sort(distances)[:, 9] <= radius))).all()


def test_the_countryside_does_not_open_a_towns_harbour():
    town, country = scattered(2000, 3000), scattered(1000, 100_000, corner=(-73.9, 40.7))
    ground = Ground.fit(np.vstack([town, country]), Places())
    assert ground.radius > 3000
    west = np.array([[-1500.0, 0]])
    allowed = ground.allows(movers(ground, town), west)[0]
    offshore_m = (-74 - move(town, west[0])[:, 0]) * 84_400
    assert allowed[offshore_m < 0].mean() > 0.95
    assert not allowed[offshore_m > 150].any()
    assert ground.allows(movers(ground, country), west).mean() > 0.85


def test_repeated_points_are_one_site():
    shops, lone = scattered(500, 5000), np.array([[-73.5, 40.7]])
    once = Ground.fit(np.vstack([shops, lone]), Places())
    yearly = Ground.fit(np.vstack([shops, lone]).repeat(12, axis=0), Places())
    assert yearly.radius == pytest.approx(once.radius)
    assert not yearly.allows(movers(yearly, lone), np.array([[1.0, 0]])).any()


def test_too_few_places_are_refused():
    with pytest.raises(InputError, match="only 6 places"):
        Ground.fit(scattered(6, 5000).repeat(50, axis=0), Places())


@pytest.mark.parametrize(("kept", "moved"), [(3, 3), (1, 7)])
def test_each_atom_moves_the_points_once_within_the_memory(monkeypatch, kept, moved):
    lonlat, atoms, calls = scattered(100, 3000), np.array([[9.0, 0], [0, 9], [9, 9]]), []

    class Counting(Places):
        def move(self, *given):
            calls.append(given)
            return move(*given)

    ground = Ground.fit(lonlat, Counting())
    state = movers(ground, lonlat)
    monkeypatch.setattr(module, "MOST_REMEMBERED_BYTES", kept * (lonlat.nbytes + state.dose.nbytes))
    assert (ground.allows(state, atoms) & ground.reaches(state, atoms)).mean() > 0.9
    for atom in atoms:
        assert (state.nudged(atom).treatment == move(lonlat, atom)).all()
    assert len(calls) == moved


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_prior_keeps_its_weight_on_the_moves_that_stay_in_town(seed):
    lonlat, rows = scattered(3000, 20_000), np.arange(3000)
    names = ["east", "north", "revenue"]
    sample = Sample(rows, lonlat, lonlat[:, :0], [], rows[:0], rows[None], names, places=Places())
    near, far = (Menu.of(Normal(sd), sample, "smoothed", seed=seed) for sd in (2000, 100_000))
    assert (near.atoms == Normal(2000).atoms(2, seed).values).all()
    assert len(far.atoms) >= 2
    assert far.atom_counts(3000).min() >= 20
    assert np.abs(far.atoms).max() < 21_000
    draws = np.random.default_rng(0).normal(0, 100_000, (10**6, 2))
    overlap = (1 - np.abs(draws) / 20_000).clip(0).prod(axis=1)
    assert far.weights.sum() == pytest.approx((overlap >= 0.05).mean(), rel=0.25)

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from geonudge import InputError
from geonudge.policy import sweeps
from geonudge.policy.budgets import Limits, Prices, Units, allocate, allocate_chunks
from geonudge.policy.units import drawn
from tests.policy.cases import FEATURES, checked_value, highs_value, problem

seeds = st.integers(0, 10**6)
features = st.sets(st.sampled_from(FEATURES))
kinds = st.sampled_from(["smooth", "random", "steps", "tied", "skewed"])


def in_tiles(units, limits, tiles, share=0.1, **options):
    sample = units.take(drawn(units.index, share, 0, 1))
    return allocate_chunks(sample, share, lambda gather: map(gather, tiles), limits, **options)


def split(units, count, seed):
    order = np.random.default_rng(seed).permutation(len(units))
    return [units.take(rows) for rows in np.array_split(order, count)]


def plain(gains, **columns):
    gains = np.array(gains, np.float32).reshape(len(gains), -1)
    return Units(np.arange(len(gains)), gains, **{k: np.array(v) for k, v in columns.items()})


@settings(max_examples=60, phases=[Phase.generate])  # shrinking would call HiGHS for minutes
@given(seeds, st.sampled_from([1, 3, 12, 40, 100]), st.integers(1, 4), features, kinds)
def test_small_plans_keep_every_limit_and_match_highs(seed, n, m, features, kind):
    units, limits = problem(seed, n, m, features, kind)
    try:
        found = checked_value(units, limits, allocate(units, limits).choose(units))
    except InputError:
        assert highs_value(units, limits) is None
        return
    # The bound of split units is the harder one to reach, and much quicker to find.
    bests = (highs_value(units, limits, whole) for whole in (False, True))
    assert any(found >= best - 0.01 * abs(best) - 1e-6 for best in bests)


@given(seeds, st.integers(1, 6), features, kinds, st.sampled_from([2, 30]))
def test_a_plan_made_in_tiles_keeps_every_limit(seed, m, features, kind, zones):
    units, limits = problem(seed, 4000, m, features, kind, zones)
    whole = checked_value(units, limits, allocate(units, limits).choose(units))
    tiled = checked_value(units, limits, in_tiles(units, limits, split(units, 3, 0)).choose(units))
    assert tiled >= whole - 0.01 * abs(whole)


@pytest.mark.parametrize("kind", ["smooth", "steps"])
def test_a_larger_plan_is_close_to_the_bound_of_split_units(kind):
    units, limits = problem(1, 1500, 3, FEATURES, kind)
    found = checked_value(units, limits, in_tiles(units, limits, [units]).choose(units))
    assert found >= 0.99 * highs_value(units, limits, whole=False)


@settings(max_examples=15)
@given(seeds, features, kinds, st.integers(2, 9))
def test_the_plan_is_the_same_for_any_tiling(seed, features, kind, count):
    units, limits = problem(seed, 3000, 3, features, kind)
    whole = in_tiles(units, limits, [units]).choose(units)
    tiles = [*split(units, count, seed), units.take(slice(0, 0))]
    allocation = in_tiles(units, limits, tiles)
    for tile in tiles:
        assert np.array_equal(
            allocation.choose(tile), whole[np.searchsorted(units.index, tile.index)]
        )


@settings(max_examples=15)
@given(seeds, features, kinds)
def test_the_order_of_the_rows_does_not_matter(seed, features, kind):
    units, limits = problem(seed, 600, 3, features, kind)
    shuffled = allocate(split(units, 1, seed)[0], limits)
    assert np.array_equal(shuffled.choose(units), allocate(units, limits).choose(units))


@pytest.mark.parametrize("kind", ["smooth", "tied"])
def test_a_band_too_large_for_memory_takes_more_passes_to_the_same_value(monkeypatch, kind):
    units, limits = problem(0, 60_000, 3, set(FEATURES) - {"pooled"}, kind)
    roomy = checked_value(units, limits, allocate(units, limits).choose(units))
    monkeypatch.setattr(sweeps, "BAND_BYTES", 100_000)
    tight = in_tiles(units, limits, split(units, 4, 0), share=0.02)
    assert checked_value(units, limits, tight.choose(units)) >= 0.995 * roomy


@pytest.mark.parametrize(
    ("seed", "atoms", "kind"), [(105, 12, "plateaus"), (1, 32, "plateaus"), (2, 32, "smooth")]
)
def test_many_capped_atoms_settle_with_few_rows_of_each_in_memory(monkeypatch, seed, atoms, kind):
    units, limits = problem(seed, 60_000, atoms, {"atoms", "masks"}, kind)
    roomy = checked_value(units, limits, allocate(units, limits).choose(units))
    monkeypatch.setattr(sweeps, "BAND_BYTES", 3000 * (4 * atoms + 28))
    tight = in_tiles(units, limits, split(units, 3, 0), share=0.005)
    assert checked_value(units, limits, tight.choose(units)) >= 0.995 * roomy


@given(seeds, features, kinds)
def test_caps_hold_even_if_no_band_ever_fits(seed, features, kind):
    units, limits = problem(seed, 6000, 4, features - {"floors"}, kind)
    roomy = checked_value(units, limits, allocate(units, limits).choose(units))
    with mock.patch.object(sweeps, "_settled", lambda haul, *_: (None, haul.usage, False)):
        plans = [in_tiles(units, limits, split(units, count, 0)).choose(units) for count in (1, 3)]
    assert np.array_equal(*plans)
    assert checked_value(units, limits, plans[0]) >= 0.9 * roomy


@pytest.mark.parametrize("n", [100, 200_000])
def test_tied_gains_fill_the_caps_exactly_and_evenly(n):
    units, limits = plain(np.ones((n, 3))), Limits(count=0.15 * n, atom_counts=[0.05 * n] * 3)
    choice = allocate(units, limits).choose(units)
    assert np.bincount(choice + 1).tolist() == [0.85 * n, *[0.05 * n] * 3]
    assert np.flatnonzero(choice >= 0).mean() == pytest.approx(n / 2, abs=3 * n**0.5)
    assert not np.array_equal(choice, allocate(units, limits, seed=1).choose(units))


def test_a_count_alone_takes_the_largest_gains():
    units, _ = problem(0, 100, 3, ())
    choice = allocate(units, Limits(count=0.29 * 100)).choose(units)
    best = np.sort(np.argsort(-units.gains.max(axis=1))[:29])
    assert np.array_equal(np.flatnonzero(choice >= 0), best)
    assert np.array_equal(choice[best], units.gains[best].argmax(axis=1))


@pytest.mark.parametrize("limits", [Limits(), Limits(count=9), Limits(money=9)])
def test_a_unit_that_gains_no_more_than_gamma_gets_nothing(limits):
    units = plain([-1, 0, 0.1, 0.2, -np.inf], cost=np.ones(5))
    assert allocate(units, limits).choose(units).tolist() == [-1, -1, 0, 0, -1]
    assert allocate(units, limits, gamma=0.1).choose(units).tolist() == [-1, -1, -1, 0, -1]


@pytest.mark.parametrize("limits", [Limits(count=0), Limits(money=0), Limits(atom_counts=[0])])
@pytest.mark.parametrize("n", [0, 5])
def test_no_budget_or_no_units_give_an_empty_plan(limits, n):
    units = Units(np.arange(n), np.ones((n, 1), np.float32), cost=np.ones(n))
    assert allocate(units, limits).choose(units).tolist() == [-1] * n


def test_a_floor_takes_the_least_harmful_units():
    units = plain([5, 4, -1, -3, -2], zone=[0, 0, 1, 1, 1])
    limits = Limits(count=3, zone_floors={"count": [0, 2]})
    assert allocate(units, limits).choose(units).tolist() == [0, -1, 0, -1, 0]


def test_stored_prices_give_the_same_rule_and_nearly_keep_the_limits_on_new_units():
    units, limits = problem(0, 20_000, 3, {"money", "factors"})
    prices = allocate(units, limits).prices
    fresh, _ = problem(1, 20_000, 3, ())
    choice = Prices.from_arrays(prices.to_arrays()).choose(fresh)
    assert np.array_equal(choice, prices.choose(fresh))
    spent = fresh.cost[choice >= 0] @ limits.cost_factors[choice[choice >= 0]]
    assert spent == pytest.approx(limits.money, rel=0.05)


def test_scaled_limits_leave_no_limit_as_it_is():
    limits = Limits(count=10, zone_caps={"area": [4, np.inf]}).scaled(0.5, np.array([0.25, 0]))
    assert (limits.count, limits.money) == (5, None)
    assert limits.zone_caps["area"].tolist() == [1, np.inf]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (Limits(zone_floors={"count": [3, 0]}), "floor of 3 units in zone 'North'.* only 2"),
        (Limits(count=3, zone_floors={"count": [2, 2]}), "'North'.*'South'.*budget of 3 units"),
        (Limits(money=15, zone_floors={"count": [0, 2]}), "'South'.*budget of 15 in money"),
        (
            Limits(zone_caps={"count": [1, 2]}, zone_floors={"count": [2, 0]}),
            "floor of 2 units in zone 'North' together with the cap of 1",
        ),
        (Limits(area=1), "need each unit's area"),
        (Limits(count=-1), "got -1"),
        (Limits(atom_counts=[1, 1]), "got 2 numbers"),
        (Limits(zone_caps={"acres": [1, 1]}), "acres"),
        (Limits(zone_caps={"count": [1]}), "cover 1 zones"),
    ],
)
def test_limits_that_cannot_hold_are_refused_by_name(limits, message):
    units = plain([1, 2, 3, 4], cost=np.full(4, 10.0), zone=[0, 0, 1, 1])
    with pytest.raises(InputError, match=message):
        allocate(units, replace(limits, zone_names=["North", "South"]))


def test_a_conflict_is_named_in_tiles_too():
    units, limits = problem(0, 5000, 2, {"floors"})
    with pytest.raises(InputError, match=r"cannot all hold.*floor.*cap of 10 units on nudge"):
        in_tiles(units, replace(limits, atom_counts=[10, 10]), split(units, 3, 0))


@pytest.mark.parametrize(
    ("gains", "cost", "message"),
    [([1, np.nan], [1, 1], "gain is nan"), ([1, 1], [1, -2], "cost of unit 1 is -2")],
)
def test_bad_units_are_refused(gains, cost, message):
    with pytest.raises(InputError, match=message):
        allocate(plain(gains, cost=cost), Limits(money=1))

"""The keys that say what may be done: nudges, budgets, zones and projects."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from geonudge.errors import InputError
from geonudge.study.layers import Layer, is_number
from geonudge.study.quantities import Amount, Hectares, Limit, Metres, Number, Share, parse_quantity
from geonudge.study.section import Section, suggest

MAX_CHOICES = 1024

Vector = Number | tuple[Number, ...] | dict[str, Number]
Range = tuple[Number, Number]
OpenRange = tuple[Limit, Limit]


class Nudge(Section):
    """The changes on offer. With several treatments, give a list or a mapping by name."""

    choices: Annotated[tuple[Vector, ...], Field(min_length=1)] | None = None
    """The nudges to choose from."""
    normal: Vector | None = None
    """The SD of nudges in either direction."""
    half_normal: Vector | None = None
    """The SD of nudges in one direction, with its sign."""
    uniform: Range | tuple[Range, ...] | dict[str, Range] | None = None
    weights: tuple[Amount, ...] | None = None
    """Makes the choices a prior, with a cap on each."""
    bounds: OpenRange | tuple[OpenRange, ...] | dict[str, OpenRange] | None = None
    """The nudged treatment stays inside [low, high]."""
    cost_factors: tuple[Amount, ...] | None = None
    """Scales the cost, for each choice."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        kinds = [kind for kind in NUDGE_KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            found = " and ".join(kinds) or "none"
            raise ValueError(f"give one of {', '.join(NUDGE_KINDS)}; found {found}")
        count = len(self.choices or ())
        if count > MAX_CHOICES:
            raise ValueError(f"{count:,} choices are over the limit of {MAX_CHOICES:,}: give fewer")
        for key in ("weights", "cost_factors"):
            given = getattr(self, key)
            if given is not None and len(given) != count:
                raise ValueError(f"{len(given)} {key} for {count} choices: give one for each")
        if self.weights is not None and not any(self.weights):
            raise ValueError("all weights are 0: give at least one a positive weight")
        return self

    def prior(self, names: Sequence[str]) -> Any:
        """The prior over nudges of the treatments `names`, from `geonudge.priors`."""
        from geonudge.policy import priors

        if self.choices is not None:
            values = np.array([_by_treatment(choice, names, 0.0) for choice in self.choices])
            return priors.Choices(_not_all_zero(values), self.weights)
        if self.normal is not None:
            return priors.Normal(_not_all_zero(_by_treatment(self.normal, names, 0.0)))
        if self.half_normal is not None:
            return priors.HalfNormal(_not_all_zero(_by_treatment(self.half_normal, names, 0.0)))
        low, high = _not_all_zero(_ranges("uniform", self.uniform, names, (0.0, 0.0))).T
        return priors.Uniform(low, high)

    def limits(self, names: Sequence[str]) -> np.ndarray:
        """(d, 2) lowest and highest nudged treatment, infinite where there is no bound."""
        limits = _ranges("bounds", self.bounds or {}, names, (None, None))
        return np.where(np.isnan(limits), [-np.inf, np.inf], limits)


NUDGE_KINDS = ("choices", "normal", "half_normal", "uniform")


def _not_all_zero(values: np.ndarray) -> np.ndarray:
    if not values.any():
        raise InputError("every nudge is 0: give the size of a change, in the treatment's units")
    return values


def _by_treatment(value: Any, names: Sequence[str], absent: Any) -> np.ndarray:
    """One entry for each treatment, from one for all, a list in order, or a mapping by name."""
    if isinstance(value, Mapping):
        for name in value.keys() - set(names):
            raise InputError(f"{name!r} is not a treatment. {suggest(name, names)}")
        return np.array([value.get(name, absent) for name in names], dtype=float)
    entries = np.array(value, dtype=float)
    if entries.ndim == np.ndim(absent):
        return np.array([entries] * len(names))
    if len(entries) != len(names):
        raise InputError(f"{list(value)} needs one entry for each of: {', '.join(names)}")
    return entries


def _ranges(key: str, value: Any, names: Sequence[str], absent: Any) -> np.ndarray:
    ranges = _by_treatment(value, names, absent)
    for low, high in ranges[ranges[:, 0] > ranges[:, 1]]:
        raise InputError(f"{key}: [{low:g}, {high:g}] is empty: put the lower end first")
    return ranges


def _number_or_layer(value: Any) -> Any:
    if not is_number(value):
        return value
    if (cost := parse_quantity(value)) <= 0:
        raise ValueError(f"{value!r} is not a cost: give a positive number, or a layer")
    return cost


class Budget(Section):
    """Limits on the whole plan. All that are given hold."""

    share: Share | None = None
    """The most to treat, as a share of the eligible units."""
    area: Hectares | None = None
    """The most to treat, such as 500 ha."""
    total: Amount | None = None
    """The most to spend, in the units of `cost`."""
    cost: Annotated[Layer | float | None, BeforeValidator(_number_or_layer)] = None
    """Per hectare of ground, or per row of a table: a number, a layer or a column."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.total is not None and self.cost is None:
            raise ValueError("`total` needs `cost`: a number or a layer, per hectare or per row")
        return self


class Zones(Layer):
    """Districts, and their limits: a number for all, or a mapping by zone name."""

    max_share: Share | dict[str, Share] | None = None
    """The most to treat, as a share of the zone's eligible units."""
    min_share: Share | dict[str, Share] | None = None
    max_area: Hectares | dict[str, Hectares] | None = None
    min_area: Hectares | dict[str, Hectares] | None = None
    max_total: Amount | dict[str, Amount] | None = None
    """The most to spend in the zone."""
    min_total: Amount | dict[str, Amount] | None = None


class Projects(Section):
    """Treat only connected patches, or whole stands."""

    min_area: Hectares | None = None
    max_area: Hectares | None = None
    stands: Layer | None = None
    """Polygons or a raster of labels; each is treated whole or not at all."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_area is None and self.stands is None:
            raise ValueError("give `min_area`, such as 2 ha, or `stands`")
        if self.max_area is not None and self.max_area < (self.min_area or 0):
            raise ValueError(f"max_area {self.max_area:g} ha is below min_area: swap them")
        return self


class Spillover(Section):
    """Let a treatment act on its neighbours."""

    radius: Metres
    """How far it reaches, such as 90 m."""


class Compare(Layer):
    """A plan of your own to score: a raster of nudges, or polygons with a field or one nudge."""

    nudge: Number | tuple[Number, ...] | None = None
    """The nudge wherever the layer is set; one number for each treatment."""

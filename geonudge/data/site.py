"""Opening all the layers of one place, and checking that they can serve together."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from geonudge.data.cautions import cautions
from geonudge.data.channels import Covariates
from geonudge.data.extent import choose_grid
from geonudge.data.files import naming
from geonudge.data.grid import Grid
from geonudge.data.grid_layers import GridLayer
from geonudge.data.layers import Use, build_layer
from geonudge.data.limits import MAX_RADIUS_PIXELS, refuse_over
from geonudge.data.provenance import Origin, check_covariates, combine
from geonudge.data.readers import Formula, constant, is_set, only_where
from geonudge.data.regions import Regions, open_regions
from geonudge.data.sampling import is_yes_no, sample, search
from geonudge.data.shuffling import shuffled
from geonudge.data.sources import Sources, is_vector
from geonudge.errors import InputError
from geonudge.study import Layer, Study

_USES: dict[str, Use] = {
    "treatment": "treatment",
    "train_within": "classes",
    "eligible": "classes",
    "exclude": "classes",
}


@dataclass
class Site:
    """The layers of one grid: `layers[role][name]`."""

    grid: Grid
    notes: list[str]
    layers: dict[str, dict[str, GridLayer]] = field(default_factory=dict)
    keys: dict[str, Layer] = field(default_factory=dict)
    """The resolved keys of treatments, outcome and covariates."""
    regions: dict[str, Regions] = field(default_factory=dict)

    def role(self, role: str) -> list[GridLayer]:
        return list(self.layers.get(role, {}).values())

    @property
    def covariates(self) -> Covariates:
        layers = self.layers.get("covariates", {})
        return {name: (self.keys[name], layer) for name, layer in layers.items()}


def open_site(study: Study) -> Site:
    sources = Sources(study)
    name, first = next(iter(study.treatment.items()))
    with naming(f"treatment.{name}"):
        site = Site(choose_grid(sources.resolve(first), study.grid, sources), sources.notes)
    if study.spillover is not None:
        pixels = study.spillover.radius / min(site.grid.pixel_size)
        remedy = "Give a smaller radius, or a coarser `grid.resolution`."
        refuse_over(pixels, MAX_RADIUS_PIXELS, "pixels of spillover radius", remedy)
    for role, name, keys in _listed(study):
        with naming(role if name == role else f"{role}.{name}"):
            site.keys[name] = keys = sources.resolve(keys)
            layer = build_layer(keys, sources, site.grid, _USES.get(role, "amount"))
            _check_values(role, keys, layer)
            if role in ("treatment", "outcome", "covariates"):
                site.notes += cautions(role, name, keys, layer)
        site.layers.setdefault(role, {})[name] = layer
    stands = study.projects.stands if study.projects else None
    for role, labelled in (("zones", study.zones), ("stands", stands)):
        if labelled:
            with naming(role):
                site.regions[role] = open_regions(sources.resolve(labelled), sources, site.grid)
            site.layers[role] = {role: site.regions[role].layer}
    if isinstance(cost := study.budget.cost, float):
        site.layers["cost"] = {
            "cost": GridLayer(partial(constant, cost), site.grid.window, Origin())
        }
    with naming("compare"):
        _add_drawn_plan(site, sources)
    _check_provenance(site)
    _restrict_outcome(site)
    return site


def _listed(study: Study) -> Iterator[tuple[str, str, Layer]]:
    """Role, name and keys of each layer that is read as it is."""
    single = {
        role: getattr(study, role) for role in ("negative_control", "benefit", "train_within")
    }
    for role, keys in (single | {"cost": study.budget.cost}).items():
        if isinstance(keys, Layer):
            yield role, role, keys
    for role in ("eligible", "exclude"):
        masks = getattr(study, role)
        yield from (
            (role, f"{role} {at}" if masks[1:] else role, mask) for at, mask in enumerate(masks, 1)
        )
    for role in ("treatment", "outcome", "covariates"):
        yield from ((role, name, keys) for name, keys in getattr(study, role).items())


def _check_values(role: str, keys: Layer, layer: GridLayer) -> None:
    name = keys.path or "the layer"
    if layer.labels is not None and role != "covariates":
        raise InputError(
            f"the field {keys.field} of {name} holds text, such as {layer.labels[0]!r}. "
            "Give a field of numbers, or pick features with `values`."
        )
    # A raster with nothing to exclude is fine.
    if role != "exclude" and not any(found.size for found in search(layer.read, layer.window)):
        raise InputError(
            f"{name} has no data on the study's grid. Check its band, nodata and masks."
        )
    if role in ("eligible", "train_within") and not any(
        map(np.any, search(layer.read, layer.window))
    ):
        raise InputError(f"{name} covers no pixel of the study's grid. Give a mask that does.")
    ranked = role in ("treatment", "outcome", "negative_control")
    if ranked and (keys.categorical or keys.circular) and not is_yes_no(layer.read, layer.window):
        raise InputError(
            f"{name} holds {'classes' if keys.categorical else 'directions'}, which have no more "
            "or less. Give amounts, or make a yes/no layer of it with `values`, `above` or `below`."
        )
    if role in ("cost", "benefit"):
        least = np.fmin.reduce(sample(layer.read, layer.window), axis=None)
        if least < 0:
            raise InputError(f"{name} holds {least:g}, below 0. If it marks gaps, set `nodata`.")


def _add_drawn_plan(site: Site, sources: Sources) -> None:
    study = sources.study
    if study.compare is None:
        return
    keys, names = sources.resolve(study.compare), list(study.treatment)
    if keys.nudge is not None:
        if np.size(keys.nudge) != len(names):
            raise InputError(f"`nudge` needs one number for each of: {', '.join(names)}.")
        mask = build_layer(keys, sources, site.grid, "classes")
        layers = [
            replace(mask, read=Formula(partial(_nudged, size), [mask.read]))
            for size in np.ravel(keys.nudge).tolist()
        ]
    elif is_vector(keys) and (len(names) > 1 or (keys.field is None and study.nudge is not None)):
        raise InputError("polygons need the `nudge` to apply in them, or a `field` that holds it.")
    else:
        bands = range(1, len(names) + 1) if names[1:] else [keys.band]
        drawn = [
            build_layer(keys.model_copy(update={"band": band}), sources, site.grid, "classes")
            for band in bands
        ]
        layers = [replace(layer, read=Formula(np.nan_to_num, [layer.read])) for layer in drawn]
    for layer in layers:
        _check_values("compare", keys, layer)
    site.layers["compare"] = {
        f"drawn {name}": layer for name, layer in zip(names, layers, strict=True)
    }


def _nudged(size: float, mask: np.ndarray) -> np.ndarray:
    return np.where(is_set(mask), size, 0.0)


def _check_provenance(site: Site) -> None:
    """Refuses misleading covariates, and sets up the control for an outcome that needs it."""
    treatments = {name: layer.origin for name, layer in site.layers["treatment"].items()}
    treatment, result = combine(treatments.values()), Origin()
    for name, outcome in site.layers.get("outcome", {}).items():
        if outcome.parts:
            before, after = (part.origin for part in outcome.parts)
            result = Origin(after.bands, after.images - before.images)
            if treatment.touches(before) or not treatment.bands.isdisjoint(
                site.keys[name].made_from
            ):
                read = shuffled(outcome, next(iter(site.role("train_within")), None))
                site.layers["shuffled_outcome"] = {name: replace(outcome, read=read, inputs=())}
            continue
        declared = frozenset(site.keys[name].made_from)
        result = Origin(outcome.origin.bands - declared)
        if treatment.touches(Origin(declared, declared)):
            site.notes.append(
                f"{name} is computed from the treatment's own image, so part of the effect may be "
                "arithmetic. Derive it with `before` and `after` to have that part measured."
            )
    origins = {name: layer.origin for name, (_, layer) in site.covariates.items()}
    check_covariates(origins, treatments, result)


def _restrict_outcome(site: Site) -> None:
    for mask in site.role("train_within"):
        for name, outcome in site.layers.get("outcome", {}).items():
            read = Formula(only_where, [outcome.read, mask.read])
            site.layers["outcome"][name] = replace(outcome, read=read)


def check_learnable(site: Site) -> None:
    """Refuses a site whose layers never have data together, or whose treatment never varies."""
    ((outcome_name, outcome),) = site.layers["outcome"].items()
    others = site.layers["treatment"] | site.layers.get("covariates", {})

    def values_of(layers: list[GridLayer]) -> Iterator[np.ndarray]:
        return search(Formula(_where_all, [layer.read for layer in layers]), outcome.window)

    if not any(found.size for found in values_of([outcome, *others.values()])):
        apart = [
            name
            for name, layer in others.items()
            if not any(found.size for found in values_of([outcome, layer]))
        ]
        raise InputError(
            f"no pixel has data in {outcome_name} and in {', '.join(apart or others)} at once"
            f"{', inside train_within' * bool(site.role('train_within'))}. "
            "Give layers that overlap."
        )
    for role in ("treatment", "outcome"):
        for name, layer in site.layers[role].items():
            if (value := _only_value(values_of([layer, outcome]))) is not None:
                raise InputError(
                    f"{role}.{name}: {site.keys[name].path or 'the layer'} is constant ({value:g}) "
                    "wherever there is an outcome, so there is nothing to learn from. Give a layer "
                    "that varies, or check its band and scale."
                )


def _where_all(values: np.ndarray, *others: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(others).any(axis=0), np.nan, values)


def _only_value(batches: Iterator[np.ndarray]) -> float | None:
    low, high = np.inf, -np.inf
    for values in batches:
        low, high = values.min(initial=low), values.max(initial=high)
        # Resampling a constant leaves it constant only up to rounding.
        if high - low > 1e-6 * max(abs(low), abs(high)):
            return None
    return float(low)

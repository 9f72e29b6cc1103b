"""The study: what to learn from, what may be changed, and within which limits."""

import os
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError, model_validator

from geonudge.errors import InputError
from geonudge.study.actions import Budget, Compare, Nudge, Projects, Spillover, Zones
from geonudge.study.documents import read_document
from geonudge.study.layers import GridKeys, Image, Layer
from geonudge.study.quantities import Amount, Number
from geonudge.study.section import PathText, Section, as_tuple, explain, suggest
from geonudge.study.tables import Location, Surrounding, Table, name_columns

MAX_TREATMENTS = 16
MAX_LAYERS = 256
MAX_SCENES = 200

_RASTER_KEYS = ("grid", "scenes", "projects", "spillover")
_TABLE_KEYS = ("location", "surroundings", "cluster")


def _by_name(value: Any) -> Any:
    """Lets a file, or a list of files, stand for layers named after them."""
    if hasattr(value, "data_vars"):
        return {str(name): value[name] for name in value.data_vars}
    if isinstance(value, Mapping):
        if isinstance(value.get("path"), str):
            raise ValueError(f"give the layer a name, like {{my_name: {{path: {value['path']}}}}}")
        return value
    items = as_tuple(value)
    names = [
        Path(os.fspath(item).replace("\\", "/")).stem
        if isinstance(item, str | os.PathLike)
        else getattr(item, "name", None)
        for item in items
    ]
    if not all(names) or len(set(names)) < len(names):
        raise ValueError("give each layer a name of its own, like {ndvi: ndvi.tif}")
    return dict(zip(names, items, strict=True))


def _goal(value: Any) -> Any:
    return value.lower().replace("ise", "ize") if isinstance(value, str) else value


Layers = Annotated[dict[str, Layer], BeforeValidator(_by_name, dict[str, Layer] | str | list)]
Masks = Annotated[tuple[Layer, ...], BeforeValidator(as_tuple, Layer | list[Layer])]
Export = Literal["geojson", "geoparquet", "kml", "shapefile"]


class SceneKeys(Section):
    """Another place or year to learn from. Layers and images it leaves out are the study's."""

    images: dict[str, Image] = Field(default_factory=dict)
    treatment: Layers = Field(default_factory=dict)
    outcome: Layers = Field(default_factory=dict)
    covariates: Layers = Field(default_factory=dict)
    negative_control: Layer | None = None
    train_within: Layer | None = None
    grid: GridKeys | None = None


class Study(Section):
    """A geonudge study. Paths are relative to the study file."""

    treatment: Layers
    """What can be changed. The first layer's grid is the study's grid."""
    outcome: Layers = Field(default_factory=dict)
    """What should improve. It may cover only part of the grid."""
    goal: Annotated[Literal["minimize", "maximize"], BeforeValidator(_goal)]
    covariates: Layers = Field(default_factory=dict)
    """What drives both treatment and outcome, measured before the treatment."""
    position: bool = False
    """Use x and y as covariates. On by default when there are no others."""
    images: dict[str, Image] = Field(default_factory=dict)
    """Satellite images by name, for derived layers."""
    catalog: PathText | None = None
    grid: GridKeys | None = None
    scenes: dict[str, SceneKeys] = Field(default_factory=dict)
    """Other places or years to learn from, by name."""
    units: dict[str, str] = Field(default_factory=dict)
    """A label for each layer's or column's units."""

    table: Table | None = None
    location: Location | None = None
    surroundings: dict[str, Surrounding] = Field(default_factory=dict)
    """What a place is like, read before and after a move."""
    cluster: str | None = None
    """A column whose rows with one value are not independent."""

    nudge: Nudge | None = None
    budget: Budget = Budget()
    eligible: Masks = ()
    """Treat only where all of these rasters or polygons are set."""
    exclude: Masks = ()
    """Never treat where any of these is set."""
    train_within: Layer | None = None
    """Learn only from here."""
    zones: Zones | None = None
    projects: Projects | None = None
    spillover: Spillover | None = None
    benefit: Layer | None = None
    """Weights the gain, such as people or homes."""
    compare: Compare | None = None
    negative_control: Layer | None = None
    """An outcome that the treatment cannot have changed."""

    require_evidence: bool = True
    """Prescribe nothing unless held-out data show a gain."""
    support: bool = True
    """Forbid nudges to where no like unit was observed."""
    method: Literal["smoothed", "paper", "bottleneck"] = "smoothed"
    ratio: Literal["midpoint", "first_order", "score_matching"] = "midpoint"
    beta: Amount | None = None
    """The entropic regularisation of the transport."""
    gamma: Number = 0.0
    """The least gain worth a nudge, in the outcome's units."""
    policy_covariates: Annotated[tuple[str, ...], BeforeValidator(as_tuple)] | None = None
    """The only covariates that the plan may read."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    exports: Annotated[tuple[Export, ...], BeforeValidator(as_tuple, Export | list[Export])] = ()

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    def __init__(self, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a study file."""
        path = Path(path)
        keys = read_document(path)
        try:
            study = cls(**keys)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        study._folder = path.absolute().parent
        return study

    @property
    def folder(self) -> Path:
        """The folder that relative paths start from."""
        return self._folder

    @property
    def is_table(self) -> bool:
        return self.table is not None

    @property
    def moves(self) -> bool:
        """Whether the treatment is the rows' location."""
        return [layer.column for layer in self.treatment.values()] == ["location"]

    @property
    def treatment_names(self) -> tuple[str, ...]:
        return ("east", "north") if self.moves else tuple(self.treatment)

    def for_scene(self, name: str) -> Self:
        """The study of one of `scenes`, with nothing that only a plan needs."""
        scene = self.scenes[name]
        merged = {
            key: getattr(self, key) | getattr(scene, key)
            for key in ("images", "treatment", "covariates")
        }
        own = {key: getattr(scene, key) for key in ("train_within", "negative_control", "grid")}
        plan = dict.fromkeys(("zones", "projects", "compare", "benefit"))
        empty = {"scenes": {}, "eligible": (), "exclude": (), "budget": Budget()}
        outcome = {"outcome": scene.outcome or self.outcome}
        return self.model_copy(update=merged | own | plan | empty | outcome)

    @classmethod
    def expand(cls, value: Any) -> Any:
        keys = {key: item for key, item in value.items() if item is not None}
        if "goal" not in keys and keys.keys() <= cls.model_fields.keys():
            raise ValueError("`goal` is required: add `goal: minimize` or `goal: maximize`")
        if "table" in keys:
            return name_columns(keys)
        covariates = keys.get("covariates", ())
        # Across scenes, a position would say which scene a pixel is from, and nothing of a new one.
        alone = isinstance(covariates, Sized) and not len(covariates) and not keys.get("scenes")
        return {"position": alone, **keys}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_counts()
        self._check_kind()
        self._check_names()
        self._check_scenes()
        if self.nudge is not None:
            try:
                self.nudge.prior(self.treatment_names)
                self.nudge.limits(self.treatment_names)
            except InputError as error:
                raise ValueError(f"nudge: {error}") from None
        spends = self.zones and (self.zones.max_total, self.zones.min_total) != (None, None)
        if spends and self.budget.cost is None:
            raise ValueError("zones: `max_total` and `min_total` need `budget.cost`: add it")
        return self

    def _check_counts(self) -> None:
        if not self.treatment:
            raise ValueError("treatment: give at least one layer or column")
        limits = {"outcome": 1, "scenes": MAX_SCENES, "treatment": MAX_TREATMENTS}
        for key, limit in (limits | ({} if self.is_table else {"covariates": MAX_LAYERS})).items():
            if (count := len(getattr(self, key))) > limit:
                raise ValueError(f"{key}: {count} are over the limit of {limit}: give fewer")

    def _check_kind(self) -> None:
        for key in _RASTER_KEYS if self.is_table else _TABLE_KEYS:
            if getattr(self, key):
                kind = "raster studies" if self.is_table else "studies with a `table`"
                raise ValueError(f"`{key}` is only for {kind}: remove it")
        for part, key in (("budget", "area"), ("zones", "max_area"), ("zones", "min_area")):
            if self.is_table and getattr(getattr(self, part), key, None) is not None:
                raise ValueError(
                    f"{part}.{key}: a table's rows have no area. Limit their share, or give "
                    "`budget.total` with a column of hectares as `cost`"
                )

    def _check_names(self) -> None:
        names = [*self.treatment, *self.outcome, *self.covariates]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(
                    f"{name!r} is listed twice among treatment, outcome and covariates: keep one"
                )
        for name in self.treatment:
            if not self.is_table and (not name.isprintable() or set(name) & set('/\\:*?"<>|')):
                raise ValueError(f"treatment: {name!r} cannot name a file: use letters and digits")
        readable = [*self.covariates, *self.treatment, *self.surroundings]
        for name in self.policy_covariates or ():
            if name not in readable:
                raise ValueError(
                    f"policy_covariates: {name!r} is not a covariate. {suggest(name, readable)}"
                )

    def _check_scenes(self) -> None:
        for name, scene in self.scenes.items():
            if len(scene.outcome or self.outcome) != 1:
                raise ValueError(f"scenes.{name}: give one `outcome` to learn from")
            for role in ("treatment", "covariates"):
                for layer in getattr(scene, role).keys() - getattr(self, role).keys():
                    raise ValueError(
                        f"scenes.{name}.{role}: {layer!r} is not among the study's own. "
                        f"{suggest(layer, getattr(self, role))}"
                    )

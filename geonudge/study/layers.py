"""The keys that say where a layer's values come from, and how to read them."""

import datetime
import numbers
import os
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, GetJsonSchemaHandler, PlainSerializer, model_validator
from pydantic.json_schema import SkipJsonSchema

from geonudge.study.quantities import Limit, Metres, Number
from geonudge.study.section import PathText, Section, as_tuple

Index = Literal["ndvi", "nbr", "ndmi", "evi", "surface_temperature"]
Change = Literal["dnbr", "rbr", "dndvi"]
Terrain = Literal["slope", "northness", "eastness", "topographic_position"]
BandName = Literal["blue", "green", "red", "nir", "swir1", "swir2", "thermal", "ndvi", "nbr"]
Resampling = Literal["nearest", "bilinear", "cubic", "average", "mode", "sum"]
Sensor = Literal["sentinel2", "landsat"]

InMemory = Annotated[
    SkipJsonSchema[Any], PlainSerializer(lambda data: f"<{type(data).__name__}>", when_used="json")
]
Paths = PathText | Annotated[tuple[PathText, ...], Field(min_length=1)]
Crs = Annotated[str, BeforeValidator(lambda crs: f"EPSG:{crs}" if type(crs) is int else str(crs))]


def _in_memory(value: Any) -> bool:
    """Whether it is an xarray, pandas or geopandas object, without importing those."""
    return any(hasattr(value, name) for name in ("coords", "columns", "geometry"))


class Input(Section):
    """Something to read. A bare path or an object in memory stands for its keys."""

    source: str | None = None
    """An entry of the catalog."""
    data: InMemory = Field(default=None, repr=False)
    crs: Crs | None = None
    """The CRS of a file that states none, or a wrong one."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, Section):
            return {key: getattr(value, key) for key in value.model_fields_set}
        if isinstance(value, str | os.PathLike | list | tuple):
            return {"path": value}
        if isinstance(value, dict) and _in_memory(value.get("path")):
            return {"data" if key == "path" else key: item for key, item in value.items()}
        return {"data": value} if hasattr(value, "shape") or _in_memory(value) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        keys = handler.resolve_ref_schema(described := handler(schema))
        keys["type"] = ["object", "string", "array"]
        return described


class Raster(Input):
    """One band of a raster."""

    path: Paths | None = None
    """A file or URL. Several paths, or a pattern with *, make a mosaic."""
    band: Annotated[int, Field(strict=True)] | str | None = None
    """A band's name or number (from 1), or a NetCDF or Zarr variable."""
    select: dict[str, Any] = Field(default_factory=dict)
    """One position along each further dimension of a NetCDF or Zarr variable, by label."""
    scale: Number | None = None
    """value = stored × scale + offset. Replaces the file's own scale."""
    offset: Number | None = None
    nodata: Annotated[tuple[float, ...], BeforeValidator(as_tuple, float | list[float])] = ()
    """Stored values that mean no data, beside those the file declares."""


class ImageBand(Raster):
    """One band of an image. A bare number or name picks it from the image's own file."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        in_file = isinstance(value, int) or (isinstance(value, str) and "." not in value)
        return {"band": value} if in_file else super().expand(value)


class Clouds(ImageBand):
    """An image's quality band."""

    keep: tuple[int, ...] | None = None
    """The classes that count as clear. By default the sensor's own rule."""


class Search(Section):
    """Which items of a STAC catalog or API to use."""

    collection: str | None = None
    dates: tuple[datetime.date, datetime.date] | None = None
    """The first and last day."""
    bbox: tuple[Number, Number, Number, Number] | None = None
    """West, south, east, north, in degrees."""
    max_cloud: Annotated[Number, Field(ge=0, le=100)] | None = None
    """The greatest cloud cover of an item, in percent."""


class Image(Input):
    """A satellite image. Several products or items give the median of their clear pixels."""

    path: Paths | None = None
    """Product folders, STAC items, a STAC catalog or API, or a file that holds `bands`."""
    search: Search | None = None
    bands: dict[BandName, ImageBand] = Field(default_factory=dict)
    """For loose files: each band's number or name in `path`, or its own file."""
    sensor: Sensor | None = None
    scale: Number | None = None
    """reflectance = stored × scale + offset. Replaces the product's own."""
    offset: Number | None = None
    nodata: Number | None = None
    clouds: Clouds | Literal[False] | None = None
    """A quality band for loose files, or false to mask nothing."""
    water: bool = False
    """Keep the pixels that the quality band calls water."""
    date: datetime.date | None = None


class Layer(Raster):
    """Values for every unit: a raster band, polygons, a derived layer or a table's column."""

    layer: str | None = None
    """The layer of a vector file that holds several."""
    field: str | None = None
    """The attribute of a vector file to read."""
    fill: Number | None = None
    """The value where the layer has none, such as between polygons."""
    valid: tuple[Limit, Limit] | None = None
    """Values outside [low, high] count as no data. Applied after the scale."""
    above: Number | None = None
    """Makes a mask: 1 where the value is greater, else 0."""
    below: Number | None = None
    values: Annotated[tuple[float | str, ...], BeforeValidator(as_tuple)] | None = None
    """Makes a mask: 1 where the value is one of these, else 0."""
    categorical: bool = False
    """The values are classes, not amounts."""
    circular: bool = False
    """The values are directions in degrees."""
    resampling: Resampling | None = None
    """By default nearest or mode for classes, else bilinear or average. Use sum for counts."""
    units: str | None = None
    derive: Literal[Index, Change, Terrain, "distance"] | None = None
    """An index of `image`, a change from `before` to `after`, terrain or distance from `path`."""
    image: Image | None = None
    """A name under `images`, or a product."""
    before: Image | None = None
    after: Image | None = None
    radius: Metres | None = None
    """The neighbourhood of topographic_position (300 m by default)."""
    date: datetime.date | None = None
    """When the layer was observed. A covariate may not be later than the treatment."""
    made_from: Annotated[tuple[str, ...], BeforeValidator(as_tuple)] = ()
    """For a ready-made layer: names of your choice for the bands or images behind it."""
    column: str | None = None
    """A column of the table."""
    tags: bool = False
    """Each cell of the column lists labels."""
    components: Annotated[int, Field(ge=1)] | None = None
    """How many features to keep of the tags."""
    embedding: str | bool | None = None
    """A sentence model to embed the tags with."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = [key for key in _ORIGINS if getattr(self, key) is not None]
        if len(given) != 1:
            found = " and ".join(given) or "none"
            raise ValueError(f"give one of path, source, image, before or column; found {found}")
        if (self.derive in get_args(Change)) != (self.before is not None) or (
            (self.before is None) != (self.after is None)
        ):
            raise ValueError("`before` and `after` go together, with derive: dnbr, rbr or dndvi")
        if self.derive in get_args(Index) and self.image is None:
            raise ValueError(f"{self.derive} is derived from an image: give `image`")
        if (
            self.image is not None
            and self.derive not in get_args(Index)
            and (self.derive or self.band not in get_args(BandName))
        ):
            raise ValueError(
                f"with `image`, give derive ({', '.join(get_args(Index))}) "
                f"or band ({', '.join(get_args(BandName))})"
            )
        if self.data is not None and not _in_memory(self.data):
            raise ValueError(
                f"a {type(self.data).__name__} has no place on the ground: give an xarray "
                "object with x and y coordinates, or a GeoDataFrame"
            )
        if self.radius is not None and self.derive != "topographic_position":
            raise ValueError("`radius` is only for derive: topographic_position: remove it")
        if self.categorical and self.circular:
            raise ValueError("a layer is categorical or circular, not both")
        if self.scale == 0:
            raise ValueError("scale 0 would erase the layer: give the real factor")
        low, high = self.valid or (None, None)
        if low is not None and high is not None and low > high:
            raise ValueError(f"valid: [{low:g}, {high:g}] is empty: put the lower end first")
        return self


_ORIGINS = ("path", "source", "data", "image", "before", "column")


class GridKeys(Section):
    """The grid to work on. What is left out comes from the first treatment layer."""

    crs: Crs | None = None
    resolution: Metres | None = None
    """A pixel's side."""
    bounds: tuple[Number, Number, Number, Number] | None = None
    """West, south, east, north, in the grid's CRS."""
    extent: Layer | None = None
    """A raster or vector file whose extent to cover."""


def is_number(value: Any) -> bool:
    """Whether a value that may be a number or a layer is a number, perhaps typed as text."""
    if isinstance(value, str):
        return bool(value) and not value.strip("0123456789+-.,_eE ") and value[-1].isdigit()
    return isinstance(value, numbers.Real)

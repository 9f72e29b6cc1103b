"""The plan's tables as files: GeoPackage, CSV and the exports on request."""

from collections.abc import Callable, Iterable
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from geonudge.outputs.features import Features
from geonudge.outputs.styles import vector_style

_SHAPEFILE_NAME_BYTES = 10
_DESCRIPTIONS = {
    "projects": "Ranked projects. Areas are ground hectares; units_of_* give the other units.",
    "moves": "Ranked treated rows. The columns units_of_* give the units.",
    "zones": "The plan in each zone. Areas are ground hectares; units_of_* give the other units.",
}


def write_geopackage(path: Path, features: Features) -> None:
    """Write every layer, with a default style that QGIS loads by itself."""
    styles = []
    for name, table in features.layers.items():
        kind = _geometry_type(table)
        pyogrio.write_dataframe(
            table,
            path,
            layer=name,
            driver="GPKG",
            geometry_type=kind,
            promote_to_multi=kind == "MultiPolygon",
            dataset_options={"VERSION": "1.2"},  # GDAL 3.6 warns about later versions
            layer_options={"DESCRIPTION": _DESCRIPTIONS[name]},
        )
        if kind:
            styles.append(_style_row(name, vector_style(name, kind)))
    if styles:
        pyogrio.write_dataframe(pd.DataFrame(styles), path, layer="layer_styles", driver="GPKG")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table without its shapes. A spreadsheet takes none of its text for a formula."""
    table = pd.DataFrame(table.drop(columns="geometry", errors="ignore"))
    for name in table.select_dtypes(exclude=["number", "bool"]):
        text = table[name].astype("string")
        table[name] = text.mask(text.str.match(r"\s*[=+\-@]|[\t\r]", na=False), "'" + text)
    table.to_csv(path, index=False)


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Distinct names that fit a Shapefile's fields.

    >>> list(short_names(["rank", "nudge_canopy_a", "nudge_canopy_b"]).values())
    ['rank', 'nudge_cano', 'nudge_ca_2']
    """
    short: dict[str, str] = {}
    for name in names:
        plain = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name)
        field, number = plain[:_SHAPEFILE_NAME_BYTES], 1
        while field.lower() in map(str.lower, short.values()):
            number += 1
            field = f"{plain[: _SHAPEFILE_NAME_BYTES - 1 - len(str(number))]}_{number}"
        short[name] = field
    return short


def _write_shapefile(path: Path, table: gpd.GeoDataFrame) -> None:
    fields = short_names(table.columns.drop("geometry"))
    pyogrio.write_dataframe(table.rename(columns=fields), path, geometry_type=_geometry_type(table))
    key = pd.DataFrame({"field": fields.values(), "column": fields.keys()})
    write_csv(path.with_suffix(".fields.csv"), key)


def _write_geojson(path: Path, table: gpd.GeoDataFrame) -> None:
    pyogrio.write_dataframe(table.to_crs(4326), path, driver="GeoJSON", RFC7946="YES")


def _write_kml(path: Path, table: gpd.GeoDataFrame) -> None:
    if "name" not in table:
        table = table.assign(name=table["rank"].astype(str))  # the placemark's label
    pyogrio.write_dataframe(table.to_crs(4326), path, driver="KML")


def _write_geoparquet(path: Path, table: gpd.GeoDataFrame) -> None:
    table.to_parquet(path, index=False)


EXPORTS: dict[str, tuple[str, Callable[..., None]]] = {
    "geojson": ("geojson", _write_geojson),
    "geoparquet": ("parquet", _write_geoparquet),
    "kml": ("kml", _write_kml),
    "shapefile": ("shp", _write_shapefile),
}
"""Each export's file extension and writer."""
SHAPEFILE_ENDINGS = ["shp", "shx", "dbf", "prj", "cpg", "fields.csv"]


def _geometry_type(table: pd.DataFrame) -> str | None:
    """Read from the columns, since an empty plan has no shape to tell by."""
    if not isinstance(table, gpd.GeoDataFrame):
        return None
    if "lon" not in table:
        return "MultiPolygon"
    return "LineString" if "to_lon" in table else "Point"


def _style_row(layer: str, style: str) -> dict[str, object]:
    # QGIS looks for an empty schema and catalog: NULL does not match.
    blank = ("f_table_catalog", "f_table_schema", "styleSLD", "description", "owner", "ui")
    return dict.fromkeys(blank, "") | {
        "f_table_name": layer,
        "f_geometry_column": "geom",
        "styleName": layer,
        "styleQML": style,
        "useAsDefault": True,
        "update_time": "",
    }

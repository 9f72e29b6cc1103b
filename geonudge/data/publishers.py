"""Readers that turn a publisher's own file into a tidy table, by the name a study gives them."""

import os
from collections.abc import Callable

import pandas as pd

from geonudge.data.columns import Table
from geonudge.data.irs import read_irs_soi
from geonudge.data.joins import zip_codes
from geonudge.data.tables import read_table

_YELP_LABELS = ("business_id", "name", "city", "state", "postal_code", "categories")
_YELP_NUMBERS = ("longitude", "latitude", "stars", "review_count", "is_open")


def read_yelp(path: str | os.PathLike[str]) -> Table:
    """The Yelp Open Dataset's businesses, in the file's order, without hours and attributes.

    `categories` is one string joined by commas in every release, or missing. `zip` is added: the
    postal code where it is a US ZIP code.
    """
    table = read_table(path)
    columns = {name: table.labels(name) for name in _YELP_LABELS}
    frame = pd.DataFrame(columns | {name: table.numbers(name) for name in _YELP_NUMBERS})
    frame["zip"] = zip_codes(frame["postal_code"])
    return Table(frame.set_axis(table.frame.index), table.label, table.notes)


def read_gazetteer(path: str | os.PathLike[str]) -> Table:
    """The Census Gazetteer's ZIP code areas: `zip`, `land_m2`, and a point inside each."""
    import geopandas as gpd

    table = read_table(path, ("GEOID", "ALAND", "INTPTLONG", "INTPTLAT"))
    frame = gpd.GeoDataFrame(
        {"zip": zip_codes(table.labels("GEOID")), "land_m2": table.numbers("ALAND")},
        geometry=gpd.points_from_xy(table.numbers("INTPTLONG"), table.numbers("INTPTLAT")),
        crs="EPSG:4326",
    )
    return Table(frame.set_axis(table.frame.index), table.label, table.notes)


READERS: dict[str, Callable[[str | os.PathLike[str]], Table]] = {
    "irs_soi": read_irs_soi,
    "yelp": read_yelp,
    "gazetteer": read_gazetteer,
}

"""Products from STAC: single items, static catalogs, and the search endpoint of an API."""

import datetime
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from geonudge.data import sensors
from geonudge.data.files import TIMEOUT_S, is_url
from geonudge.data.limits import MAX_NESTING, MAX_STAC_DOCUMENTS, refuse_over
from geonudge.data.sensors import Product
from geonudge.errors import InputError
from geonudge.study.layers import Clouds, Raster, Search, Sensor

Document = dict[str, Any]

# Asset keys of Earth Search, the Planetary Computer, the USGS and the Copernicus Data Space.
_COMMON_NAMES = {
    **{"blue": ("blue",), "green": ("green",), "red": ("red",), "nir": ("nir", "nir08")},
    **{"swir1": ("swir16",), "swir2": ("swir22",), "thermal": ("lwir11", "lwir")},
}
_QUALITY = ("scl", "scl_20m", "qa_pixel")


def read_stac(path: str, search: Search | None) -> Iterator[Product]:
    """The products at or under `path` that match `search`."""
    search = search or Search()
    try:
        for place, item in _walk(path, search, 0, set()):
            if _matches(item, search):
                yield _product(item, place)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(
            f"{path} is not valid STAC ({error!r}). Give an item, a catalog or a product folder."
        ) from None


def _load(place: str, query: Document | None = None, body: Document | None = None) -> Document:
    try:
        if not is_url(place):
            return json.loads(Path(place).read_bytes())
        import requests

        method = "POST" if body else "GET"
        reply = requests.request(method, place, params=query, json=body, timeout=TIMEOUT_S)
        reply.raise_for_status()
        return reply.json()
    except OSError as error:
        raise InputError(f"cannot read {place} ({error}). Check the address.") from None


def _follow(place: str, href: str) -> str:
    if is_url(place):
        return urljoin(place, href)
    href = href.removeprefix("file://")
    return href if is_url(href) else os.path.normpath(Path(place).parent / href)


def _links(document: Document, *relations: str) -> list[Document]:
    return [link for link in document.get("links", ()) if link.get("rel") in relations]


def _walk(place: str, search: Search, depth: int, seen: set[str]) -> Iterator[tuple[str, Document]]:
    if place in seen:
        return
    seen.add(place)
    refuse_over(len(seen), MAX_STAC_DOCUMENTS, "STAC documents", "Start from a smaller catalog.")
    refuse_over(depth, MAX_NESTING, "levels of STAC catalogs", "Start from a deeper one.")
    document = _load(place)
    if document["type"] == "Feature":
        yield place, document
    elif document["type"] == "FeatureCollection":
        yield from ((place, item) for item in document["features"])
    elif is_url(place) and (endpoints := _links(document, "search")):
        yield from _ask(_follow(place, endpoints[0]["href"]), search)
    else:
        for link in _links(document, "child", "item"):
            yield from _walk(_follow(place, link["href"]), search, depth + 1, seen)


def _ask(endpoint: str, search: Search) -> Iterator[tuple[str, Document]]:
    if not (search.collection and search.dates and search.bbox):
        raise InputError(f"a search of {endpoint} needs `collection`, `dates` and `bbox`.")
    query = {
        "collections": search.collection,
        "bbox": ",".join(map(str, search.bbox)),
        "datetime": f"{search.dates[0]}T00:00:00Z/{search.dates[1]}T23:59:59Z",
        "limit": 100,
    }
    page, count = _load(endpoint, query), 0
    while page["features"]:
        count += len(page["features"])
        refuse_over(count, MAX_STAC_DOCUMENTS, "STAC items", "Narrow `dates` or `bbox`.")
        yield from ((endpoint, item) for item in page["features"])
        if not (more := _links(page, "next")):
            return
        page = _load(_follow(endpoint, more[0]["href"]), body=more[0].get("body"))


def _date(item: Document) -> datetime.date:
    properties = item["properties"]
    return datetime.date.fromisoformat(
        (properties["datetime"] or properties["start_datetime"])[:10]
    )


def _matches(item: Document, search: Search) -> bool:
    if search.collection and item.get("collection") != search.collection:
        return False
    if search.dates and not search.dates[0] <= _date(item) <= search.dates[1]:
        return False
    if (
        search.max_cloud is not None
        and item["properties"].get("eo:cloud_cover", 0) > search.max_cloud
    ):
        return False
    if not search.bbox or not (box := item.get("bbox")):
        return True
    west, south, east, north = search.bbox
    (left, bottom), (right, top) = box[:2], box[len(box) // 2 :][:2]
    return left <= east and right >= west and bottom <= north and top >= south


def _sensor(item: Document) -> Sensor:
    properties = item["properties"]
    hints = (properties.get(key) for key in ("platform", "constellation"))
    text = " ".join(str(hint) for hint in (item.get("id"), item.get("collection"), *hints)).lower()
    if re.search(r"l1c|_l1(tp|gt|gs)_|-l1\b", text):
        raise InputError(f"the item {item.get('id')} is Level 1. Search a Level-2 collection.")
    if re.search(r"sentinel.?2|^s2[a-d]_", text):
        return "sentinel2"
    if re.search(r"landsat|^l[cet]0\d_", text):
        return "landsat"
    raise InputError(
        f"the item {item.get('id')} is neither Sentinel-2 nor Landsat. List its `bands` instead."
    )


def _product(item: Document, place: str) -> Product:
    sensor = _sensor(item)
    assets = {key.lower(): asset for key, asset in item["assets"].items()}
    bands = {}
    for band, names in _COMMON_NAMES.items():
        codes = sensors.SENTINEL2_BANDS.get(band, ()) if sensor == "sentinel2" else ()
        keys = [*names, *(code.lower() + size for code in codes for size in ("", "_10m", "_20m"))]
        if asset := next((assets[key] for key in keys if key in assets), None):
            bands[band] = _band(item, asset, _follow(place, asset["href"]), sensor, band)
    quality = next((assets[key] for key in _QUALITY if key in assets), None)
    clouds = Clouds(path=_follow(place, quality["href"])) if quality else None
    metadata = () if is_url(place) else (place,)
    return Product(str(item.get("id", place)), sensor, _date(item), bands, clouds, metadata)


def _band(item: Document, asset: Document, path: str, sensor: Sensor, band: str) -> Raster:
    if sensor == "landsat":
        scale, offset = sensors.landsat_factors(band)
        return Raster(path=path, scale=scale, offset=offset)
    properties, stated = item["properties"], (asset.get("raster:bands") or [{}])[0]
    baseline = properties.get("s2:processing_baseline") or properties.get("processing:version")
    if properties.get("earthsearch:boa_offset_applied"):
        # Such an item still declares an offset of -0.1, which its pixels no longer hold.
        shift = 0.0
    elif baseline:
        shift = sensors.sentinel2_offset(baseline)
    else:
        shift = stated.get("offset", asset.get("raster:offset"))
    scale = stated.get("scale", sensors.SENTINEL2_SCALE)
    return Raster(path=path, scale=scale, offset=shift, nodata=sensors.SENTINEL2_NODATA)

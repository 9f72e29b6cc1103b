"""Made-up stores and summaries, as a run would hand them to `publish`."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from pyproj import Geod
from rasterio.crs import CRS
from scipy import ndimage

from geonudge.data.grid import Grid
from geonudge.maps.store import Status, Store, Variable, create_store, create_table

UTM = Grid((120, 150), Affine(30, 0, 700_000, 0, -30, 4_330_000), CRS.from_epsg(32610))
ZONE_NAMES = ["=1+1", "<b>x</b>", "</script>", "Cañón $$"]
EXPORTS = ["geojson", "geoparquet", "kml", "shapefile"]


def interval(estimate, margin):
    return {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}


def evidence(sign):
    shares, strengths = np.linspace(0, 0.5, 11), np.linspace(0, 0.4, 9)
    powers = {"plan": 0.55, "random": 1, "highest_outcome": 0.62, "highest_treatment": 0.85}
    gains = {rule: sign * 0.4 * shares**power for rule, power in powers.items()}
    leads = {"random": 0.08, "highest_outcome": 0.015, "highest_treatment": 0.06}
    return {
        "curves": {
            "share": shares,
            "rules": {rule: interval(gain, 0.1 * abs(gain)) for rule, gain in gains.items()},
        },
        "comparisons": {
            rule: {"difference": interval(sign * lead, 0.02), "as_good": lead < 0.02}
            for rule, lead in leads.items()
        },
        "overlap": {
            "variance_left": 0.42,
            "consumed_by": "elevation",
            "effective_sample_size": 4100.0,
            "held_out_units": 6000,
            "clipped_share": 0.004,
            "mean_weight": 0.01,
        },
        "controls": {"placebo": interval(0.004, 0.02) | {"passed": True}, "negative_control": None},
        "sensitivity": interval(sign * 0.14, 0.5 * strengths)
        | {"robustness_value": 0.28, "strengths": strengths, "benchmark": None},
        "spillover": interval(0.01, 0.03) | {"detected": False},
        "blocks": {"count": 36, "size_m": 600},
        "stability": {"mean_treated": 0.83},
    }


def summary_for(status, kind="raster", treatments=("ndvi",), **changes):
    treated, eligible = (status == Status.TREAT).sum(), (status > Status.INELIGIBLE).sum()
    sign = -1 if kind == "raster" else 1
    return {
        "verdict": "supported" if treated else "inconclusive",
        "message": "The held-out data show a gain." if treated else "The interval includes zero.",
        "reasons": [],
        "notes": [],
        "prescribed": treated > 0,
        "basis": "held_out",
        "kind": kind,
        "goal": "minimize" if kind == "raster" else "maximize",
        "method": "smoothed",
        "outcome": {"name": "severity", "units": "RBR"}
        if kind == "raster"
        else {"name": "revenue", "units": "$1,000 (2020 $)"},
        "treatments": [
            {"name": name, "units": "m" if kind == "points" else "index"} for name in treatments
        ],
        "effect": interval(sign * 0.14, 0.012 if treated else 0.2),
        "effect_predicted": np.float32("nan"),
        "units": {"eligible": eligible, "treated": treated},
        "spend": {"share": treated / max(eligible, 1), "area_ha": None, "cost": None},
        "projects": None,
        "evidence": evidence(sign),
        "inputs": [{"name": "ndvi", "role": "treatment", "path": "ndvi.tif", "sha256": "5e" * 32}],
        "seed": 0,
        "versions": {"geonudge": "0.1.0"},
    } | changes


def variables_of(arrays):
    return [Variable(name, name, "", values.dtype) for name, values in arrays.items()]


def write_raster(out, grid, status, priority, tile=64, **more):
    """A store whose treated pixels get a nudge and an effect that grow with their priority."""
    untreated = np.where(status == Status.NO_DATA, np.nan, 0)
    treated = status == Status.TREAT
    floats = {
        "nudge_ndvi": np.where(treated, np.where(priority > 0.93, -0.1, -0.05), untreated),
        "effect": np.where(treated, -(priority**8) - 0.01, untreated),
        "priority": np.where(status >= Status.NO_ACTION, priority, np.nan),
        "stability": np.where(treated, priority, untreated),
    }
    arrays = {name: values.astype("float32") for name, values in floats.items()}
    arrays |= {"status": status.astype("uint8"), **more}
    create_store(f"{out}/plan.zarr", grid, variables_of(arrays), tile)
    Store(f"{out}/plan.zarr").write(grid.window, arrays)
    return arrays


def raster_plan(out, grid=UTM, share=0.15, projects=True, smoothness=4):
    """The store's arrays, the summary, and the other arguments of `publish`."""
    random = np.random.default_rng(0)
    score, terrain = (
        ndimage.gaussian_filter(random.standard_normal(grid.shape, "float32"), sigma)
        for sigma in (smoothness, 12)
    )
    priority = score.ravel().argsort().argsort().reshape(grid.shape) / score.size
    status = np.where(priority > 1 - share, Status.TREAT, Status.NO_ACTION)
    status[terrain > 1.5 * terrain.std()] = Status.INELIGIBLE
    status[terrain < -2 * terrain.std()] = Status.UNSUPPORTED
    status[-10:, -20:] = Status.NO_DATA
    ranks, count = ndimage.label(status == Status.TREAT)
    arrays = write_raster(out, grid, status, priority, **({"project": ranks} if projects else {}))
    units = np.bincount(ranks.ravel())[1:]
    table = pd.DataFrame({"rank": np.arange(1, count + 1), "area_ha": 0.09 * units})
    table["cost"], table["units"] = 2500 * table["area_ha"], units
    for name in ("effect", "stability", "nudge_ndvi"):
        table[name] = np.bincount(ranks.ravel(), arrays[name].ravel())[1:] / units
    west, south, east, north = grid.bounds()
    edges = np.linspace(west, east, 5)
    figures = {"eligible": 4000, "treated": 600, "share": 0.15, "area_ha": 54.0, "effect": -0.1}
    zones = gpd.GeoDataFrame(
        {"name": ZONE_NAMES, **figures},
        geometry=shapely.box(edges[:-1], south, edges[1:], north),
        crs=grid.crs,
    )
    summary = summary_for(status, projects=count if projects else None)
    summary["spend"] |= {"area_ha": table["area_ha"].sum(), "cost": table["cost"].sum()}
    extras = {"zones": zones, "context": {"elevation": terrain, ZONE_NAMES[2]: score}}
    return arrays, summary, extras | {"projects": table if projects else None}


def table_plan(out, kind="points", located=True, share=0.2, centre=(-74.0, 40.7), rows=1500):
    """As `raster_plan`, for points that move or for a table's price."""
    random = np.random.default_rng(0)
    lonlat = (centre + random.normal(0, 0.06, (rows, 2)) + 180) % 360 - 180
    priority = random.permutation(rows) / rows
    treated = priority > 1 - share
    names = ("east", "north") if kind == "points" else ("price",)
    arrays = {f"nudge_{name}": treated * random.normal(300, 800, rows) for name in names}
    arrays |= {"effect": treated * priority**8, "priority": priority, "stability": priority}
    moves = pd.DataFrame(arrays).drop(columns="priority").rename_axis("row").reset_index()
    arrays["status"] = np.where(treated, Status.TREAT, Status.NO_ACTION).astype("uint8")
    create_table(f"{out}/plan.zarr", rows, variables_of(arrays), 1000, lonlat if located else None)
    Store(f"{out}/plan.zarr").write((slice(0, rows),), arrays)
    moves.insert(1, "rank", (-priority).argsort().argsort() + 1)
    if located:
        moves["lon"], moves["lat"] = lonlat.T
    if kind == "points":
        east, north = arrays["nudge_east"], arrays["nudge_north"]
        azimuth, metres = np.degrees(np.arctan2(east, north)), np.hypot(east, north)
        moves["to_lon"], moves["to_lat"], _ = Geod(ellps="WGS84").fwd(*lonlat.T, azimuth, metres)
    zones = pd.DataFrame({"name": ZONE_NAMES, "eligible": 375, "treated": 75, "share": 0.2})
    summary = summary_for(arrays["status"], kind, names)
    return arrays, summary, {"moves": moves[treated], "zones": zones}

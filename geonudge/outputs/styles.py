"""QGIS styles: a .qml beside each GeoTIFF, and one inside the GeoPackage for each layer."""

from geonudge.outputs.legends import INK, PROJECT_COLOUR, Layer, Scale
from geonudge.outputs.templating import render

_MOST_LABELS = 25


def raster_style(layer: Layer, scale: Scale) -> str:
    return render("raster.qml", layer=layer, scale=scale)


def vector_style(name: str, geometry_type: str) -> str:
    zones = name == "zones"
    return render(
        "vector.qml",
        kind=geometry_type,
        colour=",".join(map(str, bytes.fromhex((INK if zones else PROJECT_COLOUR)[1:]))),
        zones=zones,
        label='"name"' if zones else f'if("rank" <= {_MOST_LABELS}, "rank", NULL)',
    )

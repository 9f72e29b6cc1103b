"""Worlds with known truth, for the demo, tests and benchmarks."""

from geonudge.synthetic.binary_tables import binary_table
from geonudge.synthetic.landscapes import FAMILIES, Landscape, asset_landscape, landscape
from geonudge.synthetic.tables import Table, table

__all__ = [
    "FAMILIES",
    "Landscape",
    "Table",
    "asset_landscape",
    "binary_table",
    "landscape",
    "table",
]

"""Readers: the catalog, grids, rasters, sensors, tables and joins."""

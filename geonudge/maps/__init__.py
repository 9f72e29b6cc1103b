"""The chunked passes and the Zarr store."""

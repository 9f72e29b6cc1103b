"""The largest raster inputs that a study may have. Each lies well above real use."""

from geonudge.errors import InputError

MAX_PIXELS = 20_000_000_000
MAX_SIDE = 1_000_000
MAX_RADIUS_PIXELS = 128
MAX_MOSAIC_FILES = 10_000
MAX_PRODUCTS = 200
MAX_NESTING = 8
MAX_STAC_DOCUMENTS = 10_000
MAX_CLASSES = 1_000
MAX_ZONES = 100_000
MAX_STANDS = 5_000_000


def refuse_over(count: float, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{count:,.0f} {what} are over the limit of {limit:,}. {remedy}")

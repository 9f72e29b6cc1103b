"""Notes on layers that are readable, but may not mean what the study takes them to."""

import re
from collections.abc import Iterator

import numpy as np

from geonudge.data.grid_layers import GridLayer
from geonudge.data.sampling import sample
from geonudge.study import Layer

_FEW_CLASSES = 12
_WATER_SHARE = 0.05
_LATER = re.compile(r"(?<![a-z])(post(?!al|code)|after|r?dnbr|rbr|r?dndvi)")
_CHANGE = re.compile(r"(?<![a-z])(r?dnbr|rbr|r?dndvi)")


def cautions(role: str, name: str, keys: Layer, layer: GridLayer) -> Iterator[str]:
    """What to tell the user of a treatment, outcome or covariate."""
    called = f"{name} {keys.band or ''} {keys.field or ''} {layer.units or ''}".lower()
    if role == "covariates" and _LATER.search(called) and layer.origin.date is None:
        yield (
            f"{name} is named like something observed after the treatment. If it was, remove it "
            "from the covariates: it would hide the effect. If not, give its `date`."
        )
    if role == "outcome" and keys.derive is None and _CHANGE.search(called):
        yield (
            f"{name} is named like a change between two images. If the treatment comes from the "
            "first, part or all of the effect is arithmetic, and this run cannot test for it. "
            "Derive the outcome in the study, with `before` and `after`."
        )
    if keys.categorical or keys.circular or layer.labels or keys.derive not in (None, "ndvi"):
        return
    values = sample(layer.read, layer.window, most=512**2)
    values = values[~np.isnan(values)]
    if not values.size:
        return
    if role == "covariates" and re.search("aspect|direction", called) and values.max() > 270:
        yield f"{name} looks like directions in degrees. If so, add `circular: true`."
    if role == "treatment" and "ndvi" in called and (wet := np.mean(values < 0)) > _WATER_SHARE:
        yield (
            f"{name} is below 0 in about {wet:.0%} of its pixels, as water is. Water can flip the "
            "effect's sign: leave it out with `valid: [0, 1]`, or with `train_within`."
        )
    codes = np.unique(values[:: 1 + values.size // 100_000])
    if (
        role != "treatment"
        and not keys.valid
        and 2 < len(codes) <= _FEW_CLASSES
        and not any(codes % 1)
    ):
        remedy = (
            "If they are classes, add `categorical: true`."
            if role == "covariates"
            else "If some are codes, such as for unmapped land, leave them out with `valid`."
        )
        listed = ", ".join(f"{code:g}" for code in codes)
        yield f"{name} holds whole numbers ({listed}), which are read as amounts. {remedy}"

"""What each layer was made from, and the combinations that would mislead."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from geonudge.errors import InputError


@dataclass(frozen=True)
class Origin:
    """The bands and images behind a layer, and the last day on which they were observed."""

    bands: frozenset[str] = frozenset()
    images: frozenset[str] = frozenset()
    date: datetime.date | None = None

    def touches(self, other: "Origin") -> bool:
        return bool(self.bands & other.bands or self.images & other.images)


def combine(origins: Iterable[Origin]) -> Origin:
    origins = list(origins)
    return Origin(
        frozenset(band for origin in origins for band in origin.bands),
        frozenset(image for origin in origins for image in origin.images),
        max((origin.date for origin in origins if origin.date), default=None),
    )


def check_covariates(
    covariates: Mapping[str, Origin], treatments: Mapping[str, Origin], result: Origin
) -> None:
    """Refuses covariates that hold the treatment itself, or that came after it.

    `result` is what shows the outcome: its own band, or the later image of a change.
    """
    treatment = combine(treatments.values())
    for name, covariate in covariates.items():
        for other, origin in treatments.items():
            for band in sorted(covariate.bands & origin.bands):
                raise InputError(
                    f"covariates.{name} is made from {band}, as the treatment {other} is. Holding "
                    "it fixed leaves the treatment almost nothing to vary. Remove it, or make it "
                    "from an earlier image."
                )
        if covariate.date and treatment.date and covariate.date > treatment.date:
            raise InputError(
                f"covariates.{name} dates from {covariate.date}, later than the treatment "
                f"({treatment.date}), which may have changed it. Remove it, or use an earlier date."
            )
        if covariate.touches(result):
            raise InputError(
                f"covariates.{name} is made from the same band or later image as the outcome, so "
                "the treatment may have changed it. Remove it, or use an earlier image."
            )
    for name, origin in treatments.items():
        if origin.touches(result):
            raise InputError(
                f"treatment.{name} is made from the same band or later image as the outcome. "
                "Make it from data observed before the outcome."
            )

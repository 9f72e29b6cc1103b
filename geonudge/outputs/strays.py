"""Single values so far from the rest that they are probably typing errors or codes for gaps."""

import numpy as np

from geonudge.nuisance.sample import Sample
from geonudge.outputs.numerals import number

# How far outside the middle 98% of the values a stray lies, in widths of that range.
_WIDTHS = 20


def stray_notes(sample: Sample, sign: int) -> list[str]:
    """A note for each treatment, and for the outcome, that holds one. `sign` is the goal's."""
    notes = []
    for name, values in zip(sample.names, [*sample.own.T, sign * sample.outcome], strict=True):
        low, high = np.quantile(values, [0.01, 0.99], method="nearest")
        beyond = np.maximum(low - values, values - high)
        if 0 < _WIDTHS * (high - low) < beyond.max():
            notes.append(
                f"{name!r} holds {number(values[beyond.argmax()])}, while nearly all its values "
                f"lie from {number(low)} to {number(high)}. One such value can drown the evidence. "
                "If it is an error, remove it; a layer takes `valid: [low, high]`."
            )
    return notes

"""Where to intervene, by how much, and whether the data support it."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that `geonudge --help` does not wait for torch.
_HOMES = {
    "ConvergenceError": "errors",
    "GeonudgeError": "errors",
    "InputError": "errors",
    "NudgePolicy": "estimators",
    "OrthogonalLearner": "effects.orthogonal",
    "Result": "outputs.result",
    "Study": "study",
    "causal_derivative": "estimators",
    "check": "pipeline",
    "nudge_effect": "estimators",
    "open": "outputs.result",
    "plan": "pipeline",
    "run": "pipeline",
    "transport": "maps.transport",
}
_MODULES = {"priors": "policy.priors", "synthetic": "synthetic"}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)

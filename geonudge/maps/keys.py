"""Digests of all that decides a fit or a plan. A step is reused only under its own key."""

import hashlib
import json
import uuid
from typing import Any

from geonudge import __version__
from geonudge.data.catalog import catalog_path
from geonudge.data.files import checksum
from geonudge.data.rows import Rows
from geonudge.data.scene import Scene
from geonudge.maps.samples import cell_side
from geonudge.study import Study

_PLAN_KEYS = (
    *("budget", "eligible", "exclude", "zones", "projects", "benefit", "compare"),
    *("require_evidence", "exports"),
)
_PLAN_ROLES = (
    *("eligible", "exclude", "cost", "budget.cost"),
    *("zones", "stands", "benefit", "compare"),
)


def fit_key(study: Study, data: Rows | list[Scene]) -> str:
    """It leaves out the budget and masks, so a run with new ones keeps its models."""
    settings = study.model_dump(mode="json", exclude=set(_PLAN_KEYS))
    read = (
        data.encoding if isinstance(data, Rows) else (data[0].encoding, cell_side(study, data[0]))
    )
    return _digest(training_inputs(data), settings, read, _catalog(study))


def plan_key(study: Study, data: Rows | Scene, *sources: Any) -> str:
    return _digest(data.inputs(), study.model_dump(mode="json"), _catalog(study), sources)


def training_inputs(data: Rows | list[Scene]) -> list[dict[str, Any]]:
    """The inputs that shape the models, without those that shape only a plan."""
    parts: list[Any] = [data] if isinstance(data, Rows) else data
    return [item for part in parts for item in part.inputs() if item["role"] not in _PLAN_ROLES]


def _catalog(study: Study) -> str | None:
    """A catalog's scales and bands change the layers as much as the study's own keys do."""
    path = catalog_path(study)
    return checksum(path) if path.is_file() else None


def _digest(inputs: list[dict[str, Any]], *others: Any) -> str:
    # A remote file has no checksum and may have changed, so nothing made from it is reused.
    checksums = [(item["name"], item["sha256"] or uuid.uuid4().hex) for item in inputs]
    text = json.dumps([__version__, checksums, others], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]

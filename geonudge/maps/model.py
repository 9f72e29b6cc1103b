"""What a run learns, and how it is kept in `model/`."""

import json
from dataclasses import dataclass, replace
from typing import Any

import fsspec
from safetensors import SafetensorError
from threadpoolctl import threadpool_limits

from geonudge.data.rows import Rows
from geonudge.data.scene import Scene
from geonudge.effects.gains import View
from geonudge.errors import InputError
from geonudge.evidence.stages import Fitted, learn
from geonudge.maps.blobs import put
from geonudge.maps.keys import fit_key, training_inputs
from geonudge.maps.menus import menu_of
from geonudge.maps.packing import pack, unpack
from geonudge.maps.passes import Passes
from geonudge.maps.samples import Origin, sample_rows, sample_scenes
from geonudge.nuisance.encoder import Encoder
from geonudge.nuisance.folds import Order
from geonudge.nuisance.sample import Sample
from geonudge.nuisance.threads import helpers
from geonudge.policy.offers import Menu
from geonudge.policy.rules import Settings
from geonudge.study import Study

FORMAT = 1
"""The version of `model/`. A change to any stored class needs a new one, and a migration."""

# What a fit settles. A later plan cannot change these keys.
FIXED_KEYS = ("goal", "method", "ratio", "support", "spillover", "policy_covariates")


@dataclass(frozen=True)
class Model:
    """Fitted models, with the sample that lets a new plan be scored on held-out units.

    Attributes:
        key: stands for the inputs and settings that were learned from.
        settings: the study's `FIXED_KEYS`, as JSON values.
        encoding: how the study's covariates become channels.
        units: of the outcome and the treatments, by name.
        inputs: the files that were learned from, with their checksums.
    """

    key: str
    settings: dict[str, Any]
    encoding: dict[str, Any]
    units: dict[str, str]
    inputs: list[dict[str, Any]]
    encoder: Encoder | None
    sample: Sample
    origin: Origin
    menu: Menu
    fitted: Fitted

    @property
    def radius(self) -> float | None:
        return (self.settings["spillover"] or {}).get("radius")

    def on(self, places: Any) -> "Model":
        """This model on the ground of a study of moves; itself if `places` is None."""
        if places is None:
            return self
        fitted = replace(self.fitted, design=self.fitted.design.on(places))
        return replace(self, fitted=fitted, sample=replace(self.sample, places=places))

    def save(self, url: str) -> None:
        files, root = fsspec.url_to_fs(url)
        tree, arrays = pack(self)
        if files.exists(f"{root}/model.json"):
            files.rm_file(f"{root}/model.json")
        put(files, f"{root}/arrays.safetensors", arrays)
        description = {"format": FORMAT, "key": self.key, "model": tree}
        put(files, f"{root}/model.json", json.dumps(description).encode())

    @classmethod
    def load(cls, url: str, device: str = "cpu") -> "Model":
        files, root = fsspec.url_to_fs(url)
        try:
            description = json.loads(files.cat_file(f"{root}/model.json"))
            if (version := description["format"]) <= FORMAT:
                arrays = files.cat_file(f"{root}/arrays.safetensors")
                return unpack(description["model"], arrays, device)
        except _DAMAGE as error:
            raise InputError(
                f"{url} is incomplete or damaged ({type(error).__name__}). "
                "Copy the whole folder of the run, or remove `model` and run its study again."
            ) from error
        raise InputError(
            f"{url} has format {version}, and this geonudge reads up to {FORMAT}. Upgrade geonudge."
        )


_DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, ImportError, SafetensorError)


def fixed_settings(study: Study) -> dict[str, Any]:
    return study.model_dump(mode="json", include=set(FIXED_KEYS))


def draw_sample(
    study: Study, data: Rows | list[Scene], passes: Passes, device: str
) -> tuple[Sample, Origin, Encoder | None, Menu]:
    """What there is to learn from, in a table's rows or in scenes, and the nudges to learn."""
    sample, origin, encoder = (
        (*sample_rows(study, data), None)
        if isinstance(data, Rows)
        else sample_scenes(study, data, passes, device)
    )
    Order.deal(sample.blocks[0], study.seed)
    sample.check()
    if study.nudge is None and not sample.yes_no:
        raise InputError(
            f"`nudge` is required, since the treatment {sample.names[0]!r} is not just 0 and 1. "
            "Add the changes on offer, such as `nudge: {choices: [-0.05, -0.1]}`."
        )
    return sample, origin, encoder, menu_of(study, sample, study.method, study.seed)


def fit_model(study: Study, data: Rows | list[Scene], passes: Passes, device: str) -> Model:
    """The inputs' checksums are taken meanwhile, on the core that learning leaves idle."""
    # Only training needs it. Its OpenMP pool can be capped only once it is loaded.
    import sklearn.ensemble  # noqa: F401

    sample, origin, encoder, menu = draw_sample(study, data, passes, device)
    view = _view(study, sample)
    settings = Settings(study.method, study.ratio, study.support, view, None, device)
    with threadpool_limits(1), helpers() as pool:
        digest = pool.submit(fit_key, study, data)
        fitted = learn(sample, menu, settings, lambda *steps: passes.progress("Learning", *steps))
        key = digest.result()
    first = data if isinstance(data, Rows) else data[0]
    units = {name: first.units.get(name, "") for name in sample.names}
    fixed, inputs = fixed_settings(study), training_inputs(data)
    return Model(key, fixed, first.encoding, units, inputs, encoder, sample, origin, menu, fitted)


def _view(study: Study, sample: Sample) -> View:
    if study.policy_covariates is None:
        return View()
    of_dose = [*study.treatment, *study.surroundings]
    covariates = [name for name in study.policy_covariates if name not in of_dose]
    return View.of(len(covariates) < len(study.policy_covariates), covariates, sample.sources)

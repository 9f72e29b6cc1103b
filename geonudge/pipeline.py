"""`run`, `plan` and `check`: a study from its inputs to its folder of results."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from geonudge.data.files import naming
from geonudge.data.rows import Rows, open_rows
from geonudge.data.scene import Scene, open_scene, training_scenes
from geonudge.errors import InputError
from geonudge.evidence.verdict import Assessment
from geonudge.maps.cache import Cache
from geonudge.maps.keys import fit_key, plan_key
from geonudge.maps.mapping import draft_plan, write_maps
from geonudge.maps.model import Model, draw_sample, fit_model, fixed_settings
from geonudge.maps.passes import Passes, open_passes
from geonudge.maps.store import Store
from geonudge.nuisance.network import choose_device
from geonudge.nuisance.threads import one_thread
from geonudge.outputs import result
from geonudge.outputs.checkup import Checkup
from geonudge.outputs.claim import Claim
from geonudge.outputs.progress import progress_bars
from geonudge.outputs.publish import file_names, publish
from geonudge.outputs.summary import inherited, summarise, treated_rows, zone_table
from geonudge.study import Study

Location = str | os.PathLike[str]
StudyLike = Study | Mapping[str, Any] | Location


@one_thread()
def run(
    study: StudyLike,
    out: Location,
    *,
    chunk: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> result.Result:
    """Fit the models, judge the plan, and write it to `out`. Call it again to resume.

    Args:
        study: a study file, a `Study`, or a mapping of its keys.
        out: a new or empty folder, the folder of an earlier run, or an fsspec URL.
        chunk: the side of one task in pixels. It never changes the map.
        scheduler: the address of a dask.distributed scheduler, or a client of one.
        progress: show progress bars, if there is a terminal or a notebook to show them in.
    """
    with _opened(study) as study, _working(out, chunk, scheduler, progress) as (claim, passes):
        device, data = choose_device(study.device), _training_data(study)
        target = _target(study, data)
        if isinstance(data, list) and target is not data[0]:
            target.inputs()  # checksums now, so that a file saved during learning costs no fit
        # A new folder has nothing to compare the inputs with, so learning need not wait for that.
        fresh = fit_model(study, data, passes, device) if claim.is_new() else None
        fit = fresh.key if fresh else fit_key(study, data)
        key = plan_key(study, target, fit)
        if claim.finished(key):
            claim.finish()
            return result.open(claim.url)
        kept, work = claim.workspace(fit, key)
        home = "model" if claim.model_key("model") == fit else kept
        if claim.model_key(home) != fit:
            fresh = fresh or replace(fit_model(study, data, passes, device), key=fit)
            fresh.save(f"{claim.url}/{home}")
        del fresh
        model = Model.load(f"{claim.url}/{home}", device)
        return _deliver(study, target, model, claim, key, Cache(f"{claim.url}/{work}"), passes)


@one_thread()
def plan(
    fitted: result.Result | Location,
    study: StudyLike,
    out: Location,
    *,
    chunk: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> result.Result:
    """Plan with the models of the run in `fitted`, under the budget, masks and layers of `study`.

    Nothing is trained, and `study` needs no outcome. The other arguments are as for `run`.
    """
    earlier = result.open(fitted.path if isinstance(fitted, result.Result) else os.fspath(fitted))
    if Claim(os.fspath(out)).is_at(earlier.path):
        raise InputError(
            f"{out} holds the fitted run, whose plan would be lost. Give another --out."
        )
    with _opened(study) as study, _working(out, chunk, scheduler, progress) as (claim, passes):
        model = Model.load(f"{earlier.path}/model", choose_device(study.device))
        _check_fits(study, model)
        data = (open_rows if study.is_table else open_scene)(study, model.encoding)
        evidence = inherited(earlier.summary, study)
        key = plan_key(study, data, model.key, evidence)
        if claim.finished(key):
            claim.finish()
            return result.open(claim.url)
        cache = Cache(f"{claim.url}/{claim.workspace(key)[0]}")
        return _deliver(study, data, model, claim, key, cache, passes, evidence)


@one_thread()
def check(study: StudyLike) -> Checkup:
    """Read the inputs and say what a run would do, with no training. Bad input raises."""
    with _opened(study) as study:
        if not study.outcome and not study.scenes:
            return Checkup.of(study, (open_rows if study.is_table else open_scene)(study), None)
        data = _training_data(study)
        sample, _, _, menu = draw_sample(study, data, Passes(), "cpu")
        return Checkup.of(study, _target(study, data), (sample, menu))


@contextmanager
def _opened(study: StudyLike) -> Iterator[Study]:
    """The study, with its file's name in front of any complaint about its inputs."""
    if isinstance(study, Study | Mapping):
        yield study if isinstance(study, Study) else Study(**study)
        return
    loaded = Study.load(study)
    with naming(os.fspath(study)):
        yield loaded


@contextmanager
def _working(
    out: Location, chunk: int | None, scheduler: Any, progress: bool
) -> Iterator[tuple[Claim, Passes]]:
    with (
        progress_bars() if progress else nullcontext(Passes.progress) as report,
        open_passes(chunk, scheduler, report) as passes,
        Claim(os.fspath(out)).held() as claim,
    ):
        yield claim, passes


def _training_data(study: Study) -> Rows | list[Scene]:
    return open_rows(study) if study.is_table else training_scenes(study)


def _target(study: Study, data: Rows | list[Scene]) -> Rows | Scene:
    """The units to plan for. They are open already, unless only other scenes are learned from."""
    if isinstance(data, Rows):
        return data
    return open_scene(study, data[0].encoding) if data[0].name else data[0]


def _check_fits(study: Study, model: Model) -> None:
    if study.is_table != (model.encoder is None):
        fitted, given = ("rasters", "a table") if study.is_table else ("a table", "rasters")
        raise InputError(
            f"the models were fitted on {fitted}, and this study has {given}. Use `geonudge run`."
        )
    for key, value in fixed_settings(study).items():
        if key in study.model_fields_set and value != model.settings[key]:
            raise InputError(
                f"{key} is {value!r}, and the models were fitted with {model.settings[key]!r}. "
                "Keep that, or use `geonudge run`."
            )


def _deliver(
    study: Study,
    data: Rows | Scene,
    model: Model,
    claim: Claim,
    key: str,
    cache: Cache,
    passes: Passes,
    evidence: Assessment | None = None,
) -> result.Result:
    claim.spare(study.folder / item["path"] for item in data.inputs())
    draft = draft_plan(study, data, model, cache, passes, evidence)
    # Nothing can be refused from here on, so only now does an earlier plan give way.
    claim.hand_to(key, file_names(model.sample.names[:-1], study.exports))
    if claim.model_key("model") != model.key:
        model.save(f"{claim.url}/model")
    store = f"{claim.url}/plan.zarr"
    tally, projects = write_maps(study, draft, model, store, passes)
    passes.progress("Writing GIS files and the report", 0, 1)
    maps = Store(store)
    publish(
        claim.url,
        summarise(study, data, model, draft, tally, None if projects is None else len(projects)),
        projects=projects,
        zones=zone_table(study, data, draft, tally),
        moves=treated_rows(data, store) if isinstance(data, Rows) else None,
        exports=study.exports,
        context=draft.backdrops,
        cost=(lambda window: maps.read(window, ["cost"])["cost"]) if "cost" in maps else None,
        keep=True,
    )
    claim.finish()
    return result.open(claim.url)

"""The command line. Heavy libraries load inside the commands, so that --help is quick."""

import gc
import json
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from geonudge import __version__
from geonudge.errors import GeonudgeError, InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
Out = Annotated[str, typer.Option(metavar="DIR", help="The folder for the results, or a URL.")]
Chunk = Annotated[
    int | None, typer.Option(metavar="PIXELS", help="The side of one task. It changes no map.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A dask.distributed scheduler to work on.")
]


def _load_pipeline() -> Any:
    """The libraries make a million lasting objects, which the collector need never visit."""
    gc.disable()
    from geonudge import pipeline

    gc.freeze()
    gc.enable()
    return pipeline


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"geonudge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Where to intervene, by how much, and whether the data support it."""


@app.command()
def demo(out: Out = "geonudge-demo", seed: Annotated[int, typer.Option(min=0)] = 0) -> None:
    """Plan for a made-up landscape, and compare with the known truth."""
    pipeline = _load_pipeline()
    from geonudge.outputs.claim import Claim
    from geonudge.outputs.terminal import say, show_result
    from geonudge.synthetic import files, landscape

    if "://" in out:
        raise InputError(f"{out} is not on this machine. Give the demo a local folder.")
    world = landscape(seed=seed)
    with Claim(out).held() as claim:
        study = files.write_study(world, Path(claim.url, "demo-inputs"))
    result = pipeline.run(study, out)
    result.plot().savefig(Path(result.path, "demo-inputs", "map.png"), dpi=110)
    show_result(result)
    effect = result.summary["effect"]
    true = -world.effect(result.maps["nudge_ndvi"].to_numpy()).mean()
    best = -world.best_effect(files.CHOICES, files.SHARE, files.BOUNDS)
    say(f"Study:  {study}\n")
    low, high = -effect["high"], -effect["low"]
    say(f"Estimated gain: {-effect['estimate']:.4f} (95% interval {low:.4f} to {high:.4f})")
    say(f"True gain:      {true:.4f} ({true / best:.1%} of the best possible, {best:.4f})")


@app.command()
def init(study: StudyFile = Path("study.yaml")) -> None:
    """Write a commented study file to start from, and its JSON Schema."""
    from geonudge.study import template

    if study.is_dir():
        study /= "study.yaml"
    if study.exists():
        raise InputError(f"{study} exists, and is left as it is. Give another name.")
    study.parent.mkdir(parents=True, exist_ok=True)
    schema = study.with_name("geonudge.schema.json")
    schema.write_text(_schema_text(), "utf-8")
    study.write_text(f"# yaml-language-server: $schema={schema.name}\n{template()}", "utf-8")
    print(f"Wrote {study}. Edit it, then run: geonudge check {study}")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a study file, for editors."""
    print(_schema_text())


def _schema_text() -> str:
    from geonudge.study import Study

    return json.dumps(Study.model_json_schema(), indent=2)


@app.command()
def check(
    study: StudyFile,
    picture: Annotated[
        Path | None,
        typer.Option(metavar="PNG", help="Where to draw the layers; a temporary file by default."),
    ] = None,
) -> None:
    """Read the inputs and say what would be run. Nothing is trained."""
    pipeline = _load_pipeline()
    from geonudge.outputs.terminal import say, show_checkup

    checkup = pipeline.check(study)
    show_checkup(checkup)
    if (figure := checkup.plot()) is not None:
        picture = picture or Path(tempfile.mkdtemp(prefix="geonudge-"), "layers.png")
        picture.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(picture, format="png", dpi=100)
        say(f"Picture of the aligned layers: {picture}")


@app.command()
def run(study: StudyFile, out: Out, chunk: Chunk = None, scheduler: Scheduler = None) -> None:
    """Fit, evaluate, allocate and write a plan. Run it again to resume."""
    pipeline = _load_pipeline()
    from geonudge.outputs.terminal import show_result

    show_result(pipeline.run(study, out, chunk=chunk, scheduler=scheduler))


@app.command()
def plan(
    fitted: Annotated[str, typer.Argument(metavar="DIR", help="The folder of a finished run.")],
    study: Annotated[Path, typer.Option(metavar="FILE", help="The budget, masks and layers.")],
    out: Out,
    chunk: Chunk = None,
    scheduler: Scheduler = None,
) -> None:
    """Plan anew with the models of a finished run. Nothing is trained."""
    pipeline = _load_pipeline()
    from geonudge.outputs.terminal import show_result

    show_result(pipeline.plan(fitted, study, out, chunk=chunk, scheduler=scheduler))


def main() -> None:
    """Exit with 0 when done, 2 for bad input, and 1 when the machine or a solver fails."""
    try:
        app(prog_name="geonudge")
    except GeonudgeError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        print(f"Error: {error}\nMend that, and run the same command to go on.", file=sys.stderr)
        sys.exit(1)

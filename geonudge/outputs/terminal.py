"""Results and checks as short text for the terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from geonudge.outputs.numerals import count, number, percent
from geonudge.outputs.verdict import headline, main_figures

if TYPE_CHECKING:
    from geonudge.outputs.checkup import Checkup
    from geonudge.outputs.result import Result


def say(text: str = "", style: str | None = None) -> None:
    _console().print(text, style=style, soft_wrap=True)


def show_result(result: Result) -> None:
    summary = result.summary
    colour = "green" if summary["verdict"] == "supported" else "yellow"
    say(f"{summary['verdict'].capitalize()}. {headline(summary)}.", f"bold {colour}")
    for sentence in [summary["message"], *summary["reasons"][1:]]:
        say(sentence)
    say()
    for figure in main_figures(summary):
        say(f"  {figure.label}: {figure.value} ({figure.detail})")
    say()
    for note in summary["notes"]:
        say(f"Note: {note}")
    say(f"Report: {result.path}/report.html")


def show_checkup(checkup: Checkup) -> None:
    table = Table(box=None, pad_edge=False)
    for title in ("Layer", "Role", "Units", "Lowest", "Highest", "Missing"):
        words = title in ("Layer", "Role", "Units")
        table.add_column(title, justify="left" if words else "right", overflow="fold")
    for layer in checkup.layers:
        ends = (number(layer[end]) for end in ("low", "high"))
        table.add_row(
            layer["name"], layer["role"], layer["units"], *ends, percent(layer["missing"])
        )
    _console().print(table)
    say()
    lines = [(checkup.units["total"], "units in all")]
    lines += [(entry["units"], f"dropped: {entry['reason']}") for entry in checkup.ledger]
    for units, label in [*lines, (checkup.units["eligible"], "eligible")]:
        say(f"{count(units):>14}  {label}")
    say()
    for sentence in [*checkup.work, *(f"Note: {note}" for note in checkup.notes)]:
        say(sentence)
    if expected := checkup.expected:
        seconds = expected["seconds"]
        time = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
        memory, disk = (_size(expected[key]) for key in ("memory_mb", "disk_mb"))
        say(f"Expected time: about {time}; memory: {memory}; disk: {disk}.")


def _size(megabytes: float) -> str:
    return f"{megabytes:.0f} MB" if megabytes < 1000 else f"{megabytes / 1000:.1f} GB"


def _console() -> Console:
    # Names and paths are the user's text, and must not be read as markup.
    return Console(markup=False, highlight=False, emoji=False)

"""Progress bars for the long stages, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from geonudge.maps.passes import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each stage. They vanish at the end, and a log file gets none."""
    console = Console(stderr=True)
    bars = progress.Progress(
        progress.SpinnerColumn(finished_text="✓"),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    tasks: dict[str, progress.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage)
        bars.update(tasks[stage], completed=done, total=total)

    with bars:
        yield report

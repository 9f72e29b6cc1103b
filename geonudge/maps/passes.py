"""Passes over tiles, as dask tasks on this machine's threads or on a cluster.

Tiles are fixed by the study. A chunk only groups them into one task, and results come back in
tile order, so neither the chunk size nor the scheduler can change a map.
"""

import math
import operator
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
from dask.system import CPU_COUNT

from geonudge.errors import InputError
from geonudge.maps.store import Slices
from geonudge.nuisance.threads import one_thread

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""Told a stage's name, the steps that are done, and the steps in all."""

# Each thread holds a tile's features, and more threads would mostly wait for the GIL.
MOST_THREADS = 8
# Tasks are sent in waves of this many for each thread, which bounds the results held at once.
_WAVE = 32


@dataclass(frozen=True)
class Passes:
    """`chunk` is the side of a task in pixels; for a table, a task has that many rows squared."""

    chunk: int | None = None
    client: Any = None
    progress: Progress = lambda stage, done, total: None

    def over(
        self, stage: str, function: Callable[[Slices], T], tiles: Sequence[Slices]
    ) -> Iterator[T]:
        """`function(tile)` for each of `tiles`, in their order."""
        local = min(CPU_COUNT, MOST_THREADS)
        threads = max(sum(self.client.nthreads().values()), 1) if self.client else local
        chunks, done = self._chunks(tiles, threads), 0
        self.progress(stage, 0, len(tiles))
        for start in range(0, len(chunks), _WAVE * threads):
            tasks = graph(function, chunks[start : start + _WAVE * threads])
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # a table, sent once
                wave = dask.compute(*tasks, scheduler=self.client or "threads", num_workers=local)
            for results in wave:
                yield from results
                done += len(results)
            self.progress(stage, done, len(tiles))

    def _chunks(self, tiles: Sequence[Slices], threads: int) -> list[Sequence[Slices]]:
        """Runs of tiles with about a chunk's pixels, but not so long that a thread stays idle."""
        if not tiles:
            return []
        size = max(count_cells(tile) for tile in tiles)
        step = max(1, min((self.chunk or 0) ** 2 // size, len(tiles) // threads))
        return [tiles[start : start + step] for start in range(0, len(tiles), step)]


def graph(function: Callable[[Slices], Any], chunks: Sequence[Sequence[Slices]]) -> list[Any]:
    """A task for each chunk. `function`, with the models that it carries, is one shared node."""
    shared = dask.delayed([function], name=f"pass-{uuid.uuid4().hex}", traverse=False)
    return [dask.delayed(_run_chunk, pure=False)(shared, list(chunk)) for chunk in chunks]


def shape_of(window: Slices) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in window)


def count_cells(window: Slices) -> int:
    return math.prod(shape_of(window))


def _run_chunk(shared: list[Callable[[Slices], T]], tiles: list[Slices]) -> list[T]:
    with one_thread():
        return list(map(shared[0], tiles))


@contextmanager
def open_passes(chunk: int | None, scheduler: Any, progress: Progress) -> Iterator[Passes]:
    """`scheduler` is the address of a dask.distributed scheduler, a client of one, or None."""
    if chunk is not None and not (hasattr(chunk, "__index__") and operator.index(chunk) > 0):
        raise InputError(f"chunk is {chunk!r}. Give a number of pixels, such as 1024.")
    if not isinstance(scheduler, str):
        yield Passes(chunk, scheduler, progress)
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=10, set_as_default=False)
    except ImportError:
        raise InputError("A scheduler needs dask.distributed. Install geonudge[cluster].") from None
    except (OSError, ValueError):
        raise InputError(
            f"No dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from None
    with client:
        yield Passes(chunk, client, progress)

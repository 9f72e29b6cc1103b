"""One thread for the numerical libraries, so that results do not depend on the number of cores.

The networks are too small to gain from more. What runs in parallel is tiles, and whole steps that
do not depend on each other.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

T = TypeVar("T")

_lock, _restore = threading.Lock(), ExitStack()
_inside = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """Cap torch, BLAS and OpenMP at one thread. The last caller to leave restores the settings."""
    global _inside
    with _lock:
        if not _inside:
            _restore.callback(torch.set_num_threads, torch.get_num_threads())
            _restore.enter_context(threadpool_limits(1))
        _inside += 1
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _restore.close()


@contextmanager
def helpers(count: int = 1) -> Iterator[ThreadPoolExecutor]:
    """Threads that are capped as `one_thread` caps this one. An error drops their waiting work."""
    with one_thread():
        pool = ThreadPoolExecutor(count, initializer=_cap_this_thread)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def in_pairs(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`function` of each item, two at a time."""
    with helpers(2) as pool:
        return list(pool.map(function, items))


def _cap_this_thread() -> None:
    """OpenMP keeps a setting for each thread."""
    torch.set_num_threads(1)
    threadpool_limits(1, "openmp")

"""One thread for the numerical libraries, so that results do not depend on the number of cores.

The networks are too small to gain from more. What runs in parallel is tiles, and whole steps that
do not depend on each other.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController, threadpool_limits

T = TypeVar("T")

_lock, _restore = threading.Lock(), ExitStack()
_inside = 0
_unhelped = ContextVar("unhelped", default=False)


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
def calling(learner: Any) -> Iterator[None]:
    """Keep all work on this thread if there is a user's `learner`, which may not bear others."""
    token = _unhelped.set(learner is not None)
    try:
        yield
    finally:
        _unhelped.reset(token)


class _AtOnce(Executor):
    def submit(self, function: Callable[..., T], /, *given: Any, **keys: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(function(*given, **keys))
        return future


@contextmanager
def helpers(count: int = 1) -> Iterator[Executor]:
    """Threads that are capped as `one_thread` caps this one. An error drops their waiting work."""
    with one_thread():
        cap = partial(_cap_this_thread, _openmp("sklearn" in sys.modules))
        pool = _AtOnce() if _unhelped.get() else ThreadPoolExecutor(count, initializer=cap)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def in_pairs(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`function` of each item, two at a time."""
    with helpers(2) as pool:
        return list(pool.map(function, items))


@cache
def _openmp(with_sklearn: bool) -> ThreadpoolController:
    """The OpenMP libraries. A search for them can deadlock with an import on another thread."""
    return ThreadpoolController().select(user_api="openmp")


def _cap_this_thread(openmp: ThreadpoolController) -> None:
    """OpenMP keeps a setting for each thread."""
    torch.set_num_threads(1)
    openmp.limit(limits=1)

"""One thread for the numerical libraries, so that results do not depend on the number of cores.

The networks are too small to gain from more; tiles are what runs in parallel.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import threadpool_limits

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

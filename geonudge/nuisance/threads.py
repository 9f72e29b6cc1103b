"""One thread for the numerical libraries, so that results do not depend on the number of cores.

The networks are too small to gain from more; tiles are what runs in parallel.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    """Cap torch, BLAS and OpenMP at one thread, and restore the caller's settings afterwards."""
    before = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)

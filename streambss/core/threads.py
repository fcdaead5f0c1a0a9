"""Run linear algebra on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@contextmanager
def single_threaded() -> Iterator[None]:
    """The matrices are too small to gain from BLAS threads, and one thread sums in a fixed order."""
    with _thread_pools().limit(limits=1):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (the controller finds only the BLAS libraries that are loaded)

    return ThreadpoolController()

"""How many threads ebayes may use, and how it keeps BLAS from using them too."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

_MAX_THREADS = 8
_allowed: ContextVar[int | None] = ContextVar("allowed_threads", default=None)


def n_threads() -> int:
    """As many as BLAS may use, so that a limit which the user has set on it limits us too."""
    of_blas = (library.num_threads for library in _blas().lib_controllers)
    return _allowed.get() or min(_MAX_THREADS, *of_blas, os.cpu_count() or 1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread: to leave the cores to our blocks, or while an optimiser of SciPy's calls NumPy.

    The two libraries each bring their own threads, which spin while they wait, so that calling them in turn can take
    twenty times as long.
    """
    before = _allowed.get()
    _allowed.set(n_threads())
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _allowed.set(before)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, so that it is found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

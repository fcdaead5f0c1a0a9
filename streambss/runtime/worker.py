"""A process for rebuilds. A thread would hold up rows, since SciPy's solvers keep the interpreter lock."""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from importlib import import_module
from typing import Any

from streambss.engine.modes import MODES
from streambss.runtime.children import SPAWNING, follow_parent, ignoring_stop_signals

WAKE_S = 0.0005  # see `_wake_periodically`

_working = threading.Event()


class Worker(Executor):
    """One process, replaced if it dies. Use it from the main thread."""

    def __init__(self) -> None:
        self._start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            return self._pool.submit(_work, function, *args, **kwargs)
        except BrokenExecutor:
            self._start()
            return self._pool.submit(_work, function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.shutdown(wait, cancel_futures=cancel_futures)

    def _start(self) -> None:
        with ignoring_stop_signals():
            self._pool = ProcessPoolExecutor(1, SPAWNING, _initialise)
            self._pool.submit(os.getpid)  # which starts the process


def _initialise() -> None:
    threading.Thread(target=_wake_periodically, daemon=True).start()
    sys.setswitchinterval(WAKE_S)
    import_module("streambss.engine.schedule")
    for mode in MODES.values():  # now, so that the first rebuild does not wait for imports
        mode.method_type()
    follow_parent()


def _work(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _working.set()
    try:
        return function(*args, **kwargs)
    finally:
        _working.clear()


def _wake_periodically() -> None:
    """Wake often during a rebuild, so that the scheduler can give the core back to the live process.

    Unless a thread wakes, Linux may leave even a niced process on a core until its 4 ms tick.
    """
    while _working.wait():
        time.sleep(WAKE_S)

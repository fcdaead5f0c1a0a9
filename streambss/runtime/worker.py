"""A process for rebuilds. A thread would hold up rows, since SciPy's solvers keep the interpreter lock."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from importlib import import_module
from typing import Any

from streambss.core.children import SPAWNING, follow_parent, ignoring_stop_signals, lower_priority
from streambss.engine.modes import MODES

WAKE_S = 0.0005  # see `_wake_periodically`
FIRST_LIMIT_S = 30.0  # for a rebuild, which takes a few seconds at most, or some more with compiling

log = logging.getLogger("streambss")

_working = threading.Event()


class Worker(Executor):
    """One process, replaced if it dies or hangs. Use it from the main thread."""

    def __init__(self, limit_s: float = FIRST_LIMIT_S) -> None:
        self._limit_s = limit_s
        self._start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            future = self._pool.submit(_work, function, *args, **kwargs)
        except BrokenExecutor:
            self._start()
            future = self._pool.submit(_work, function, *args, **kwargs)
        watchdog = threading.Timer(self._limit_s, self._kill)
        watchdog.daemon = True
        watchdog.start()
        future.add_done_callback(lambda _: watchdog.cancel())
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._process.kill()  # nobody awaits its result, and it may be hung
        self._pool.shutdown(wait, cancel_futures=cancel_futures)

    def _start(self) -> None:
        others = set(SPAWNING.active_children())
        with ignoring_stop_signals():
            self._pool = ProcessPoolExecutor(1, SPAWNING, _initialise)
            self._pool.submit(os.getpid)  # which starts the process
        (self._process,) = set(SPAWNING.active_children()) - others

    def _kill(self) -> None:
        log.warning("a rebuild has not finished in %g s, so its process is replaced", self._limit_s)
        self._limit_s *= 2  # the machine may only be slow
        self._process.kill()


def _initialise() -> None:
    threading.Thread(target=_wake_periodically, daemon=True).start()
    sys.setswitchinterval(WAKE_S)
    import_module("streambss.engine.schedule")
    for mode in MODES.values():  # now, so that the first rebuild does not wait for imports
        mode.method_type()
    follow_parent()
    lower_priority()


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

"""A process for rebuilds. A thread would hold up rows, since SciPy's solvers keep the interpreter lock."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from importlib import import_module
from typing import Any

from streambss.runtime.stopping import STOP_SIGNALS

NUDGE_S = 0.0005

_working = threading.Event()


class Worker(Executor):
    """One process, replaced if it dies. Use it from the main thread."""

    def __init__(self) -> None:
        self._start().result()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            return self._pool.submit(_work, function, *args, **kwargs)
        except BrokenExecutor:
            self._start()
            return self._pool.submit(_work, function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.shutdown(wait, cancel_futures=cancel_futures)

    def _start(self) -> Future[int]:
        # The worker inherits these, which leaves it to the parent to end the stream in order.
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS}
        try:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _settle_in)
            return self._pool.submit(os.getpid)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _settle_in() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threading.Thread(target=_nudge_scheduler, daemon=True).start()
    sys.setswitchinterval(NUDGE_S)
    import_module("streambss.engine.separator")
    if hasattr(os, "nice"):
        os.nice(10)  # on a shared core, rows come first


def _work(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _working.set()
    try:
        return function(*args, **kwargs)
    finally:
        _working.clear()


def _nudge_scheduler() -> None:
    """Unless a thread wakes, Linux may leave even a niced process on a core until its 4 ms tick."""
    while _working.wait():
        time.sleep(NUDGE_S)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)

"""Child processes that ignore stop signals, so that the parent can stop cleanly, and never outlive it."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from typing import Any

from streambss.core.stopping import STOP_SIGNALS

SPAWNING = multiprocessing.get_context("spawn")


@contextmanager
def ignoring_stop_signals() -> Iterator[None]:
    """Children started in this context inherit the ignored signals. Call it only from the main thread."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def follow_parent() -> None:
    """Call in a child: exit when the parent does, even if it is killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def lower_priority() -> None:
    """On a shared core, the engine's live output comes first."""
    if hasattr(os, "nice"):
        os.nice(10)


@contextmanager
def child_process(function: Callable[..., None], *arguments: Any) -> Iterator[BaseProcess]:
    """Run `function` in a child process, which is killed if it is still running when the context exits."""
    with ignoring_stop_signals():
        (child := SPAWNING.Process(target=_run, args=(function, *arguments))).start()
    try:
        yield child
    finally:
        child.kill()
        child.join()


def _run(function: Callable[..., None], *arguments: Any) -> None:
    follow_parent()
    function(*arguments)

"""Child processes that leave it to their parent to end the stream in order, and never outlive it."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from typing import Any

from streambss.runtime.stopping import STOP_SIGNALS

SPAWNING = multiprocessing.get_context("spawn")


@contextmanager
def ignoring_stop_signals() -> Iterator[None]:
    """Children started in here inherit that. For the main thread."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def follow_parent() -> None:
    """For a child: exit when the parent does, however it does."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)  # on a shared core, rows come first


@contextmanager
def child_process(function: Callable[..., None], *arguments: Any) -> Iterator[BaseProcess]:
    """Run it in a child, which is killed on leaving unless it has ended."""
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

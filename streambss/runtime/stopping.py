"""Ctrl-C asks for an orderly end, so that files are complete and subscribers are told."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streambss.core.children import STOP_SIGNALS


@contextmanager
def orderly_stop() -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether to stop. A second signal interrupts at once."""
    asked = False

    def ask(*_: object) -> None:
        nonlocal asked
        if asked:
            raise KeyboardInterrupt
        asked = True

    heeded = [n for n in STOP_SIGNALS if signal.getsignal(n) != signal.SIG_IGN]  # respects `nohup`
    before = {number: signal.signal(number, ask) for number in heeded}
    try:
        yield lambda: asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

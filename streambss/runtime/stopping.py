"""Ctrl-C asks for an orderly end, so that files are complete and subscribers are told."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

INTERRUPTED = 130  # the shell's exit status for Ctrl-C


@contextmanager
def orderly_stop() -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether to stop. A second signal interrupts at once."""
    asked = False

    def ask(*_: object) -> None:
        nonlocal asked
        if asked:
            raise KeyboardInterrupt
        asked = True

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # `nohup` ignores SIGHUP on purpose.
    before = {
        number: signal.signal(number, ask) for number in numbers if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield lambda: asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

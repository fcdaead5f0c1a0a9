"""Ctrl-C asks for an orderly end, so that files are complete and subscribers are told."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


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


@contextmanager
def on_stop_signal(act: Callable[[], None]) -> Iterator[None]:
    """Call `act` from another thread as soon as a stop signal arrives.

    An ordinary signal handler would have to wait until the main thread returned from native code.
    """

    def watch() -> None:
        with outlet:
            while numbers := outlet.recv(16):
                if set(numbers) & set(STOP_SIGNALS):
                    act()

    outlet, inlet = socket.socketpair()
    with inlet:
        inlet.setblocking(False)
        threading.Thread(target=watch, daemon=True).start()
        before = signal.set_wakeup_fd(inlet.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)

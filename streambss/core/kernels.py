"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import event


def kernel(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit`, cached beside the source or in the user's cache folder, if either can be written."""

    def compiled(function: Callable) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no cache folder is writable
            return numba.njit(**options)(function)

    return compiled


def before_compiling(notify: Callable[[], None]) -> None:
    """Call `notify` once, when a kernel first turns out not to be cached."""
    waiting = [notify]

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            while waiting:
                waiting.pop()()

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Listener())

"""How every Numba kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache


class KernelCache(FunctionCache):
    """Recompiles if a cache file is damaged or cannot be written, where Numba's own cache would raise."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def kernel(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit`, cached beside the source or in the user's cache folder, if either can be written."""

    def compiled(function: Callable) -> Any:
        dispatcher = numba.njit(**options)(function)
        with suppress(RuntimeError):  # no cache folder is writable
            dispatcher._cache = KernelCache(function)  # as `cache=True` does; Numba has no public way
        return dispatcher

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

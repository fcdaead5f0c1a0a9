"""PortAudio runs only in child processes.

Its calls hang while a sound server is frozen, and it lists the devices only as it starts. A child can be
killed, and the next one starts afresh.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, TypeVar

from streambss.core.children import SPAWNING, child_process
from streambss.core.errors import StreambssError

TIMEOUT_S = 15.0

T = TypeVar("T")


def library() -> ModuleType:
    """The sounddevice module. It is imported late, so that all but the microphone works without PortAudio."""
    try:
        import sounddevice
    except OSError as error:
        raise StreambssError(
            "PortAudio is not installed; install it (Debian or Ubuntu: apt install libportaudio2)"
        ) from error
    return sounddevice


@contextmanager
def results_of(generator: Callable[..., Iterator[Any]], *arguments: Any) -> Iterator[Connection]:
    """Run `generator` in a child. The pipe carries what it yields, and then its `StreambssError`, if any."""
    outlet, inlet = SPAWNING.Pipe(duplex=False)
    with outlet, child_process(_send_results, inlet, generator, *arguments):
        inlet.close()
        yield outlet


def next_result(results: Connection) -> Any:
    try:
        if not results.poll(TIMEOUT_S):
            raise StreambssError(
                f"the sound system has not answered in {TIMEOUT_S:g} s; restart PulseAudio or PipeWire"
            )
        result = results.recv()
    except (EOFError, OSError):
        raise StreambssError("PortAudio has crashed; check the sound system's configuration") from None
    if isinstance(result, StreambssError):
        raise result
    return result


def call(function: Callable[..., T], *arguments: Any) -> T:
    with results_of(_yield_result, function, *arguments) as results:
        return next_result(results)


def _yield_result(function: Callable[..., T], *arguments: Any) -> Iterator[T]:
    yield function(*arguments)


def _send_results(inlet: Connection, generator: Callable[..., Iterator[Any]], *arguments: Any) -> None:
    with suppress(BrokenPipeError):
        try:
            for result in generator(*arguments):
                inlet.send(result)
        except StreambssError as error:
            inlet.send(error)
    os._exit(0)  # closing PortAudio might hang

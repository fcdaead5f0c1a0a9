"""Loading PortAudio, and guarding against its calls, which hang while a sound server is frozen."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from types import ModuleType
from typing import TypeVar

from streambss.core.errors import StreambssError

TIMEOUT_S = 10.0
STDERR = 2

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


def rescan_devices() -> None:
    """PortAudio lists the devices only as it starts, so restart it. No stream may be open."""
    sounddevice = library()
    if sounddevice._initialized:
        sounddevice._terminate()
    sounddevice._initialize()


def skip_cleanup_at_exit() -> None:
    """sounddevice closes every stream at exit, which would hang as the abandoned call did."""
    if handler := getattr(sys.modules.get("sounddevice"), "_exit_handler", None):
        atexit.unregister(handler)


def call_with_timeout(function: Callable[[], T]) -> T:
    """Call it on a thread that is abandoned after `TIMEOUT_S`, or on Ctrl-C."""
    if sys.platform != "linux":  # Windows ties its audio interfaces to the thread that initialised them
        return function()
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    stderr = os.dup(STDERR)
    try:
        threading.Thread(target=call, daemon=True).start()
        return outcome.result(TIMEOUT_S)
    except TimeoutError:
        raise StreambssError(
            f"the sound system has not answered in {TIMEOUT_S:g} s; restart PulseAudio or PipeWire"
        ) from None
    finally:
        if not outcome.done():
            skip_cleanup_at_exit()
            os.dup2(stderr, STDERR)  # sounddevice points it at /dev/null while PortAudio starts
        os.close(stderr)

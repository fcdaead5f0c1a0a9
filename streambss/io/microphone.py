"""Live capture through PortAudio."""

import queue
import threading
import time
from collections.abc import Generator, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from streambss.errors import StreambssError
from streambss.io.source import Block

DEFAULT_MOST_CHANNELS = 8
QUEUED_BLOCKS = 500
STALLED_S = 2.0
STARTING_S = 5.0  # a sound server may have to wake the device


class Device(NamedTuple):
    number: int
    name: str
    channels: int
    rate_hz: float
    is_default: bool


def input_devices() -> list[Device]:
    sounddevice = _sounddevice()
    default = sounddevice.default.device["input"]
    devices = [
        Device(d["index"], d["name"], d["max_input_channels"], d["default_samplerate"], d["index"] == default)
        for d in sounddevice.query_devices()
        if d["max_input_channels"]
    ]
    if not devices:
        raise StreambssError("there is no input device; connect a microphone, or use `streambss replay FILE`")
    return devices


def find_device(wanted: str | None) -> Device:
    """By number, by name or part of it, or the system's default."""
    devices = input_devices()
    if wanted is None:
        return next((device for device in devices if device.is_default), devices[0])
    matches = [device for device in devices if wanted in (str(device.number), device.name)]
    if not (matches or wanted.isdigit()):
        matches = [device for device in devices if wanted.casefold() in device.name.casefold()]
    if len(matches) != 1:
        raise StreambssError(
            f"{len(matches) or 'no'} input devices match {wanted!r}; give a number from `streambss devices`"
        )
    return matches[0]


class Microphone:
    """Nothing is captured until the first block is asked for."""

    mode: str | None = None

    def __init__(
        self, device: Device, *, rate_hz: float | None, channels: int | None, seconds: float | None
    ) -> None:
        self.device = device
        self.rate_hz = rate_hz or device.rate_hz
        self.channels = channels or min(device.channels, DEFAULT_MOST_CHANNELS)
        self.length = None if seconds is None else round(seconds * self.rate_hz)
        if self.channels > device.channels:
            raise StreambssError(
                f"{device.name!r} has {device.channels} channel(s), not {self.channels}; lower --channels"
            )
        self._settings = {"device": device.number, "channels": self.channels, "samplerate": self.rate_hz}
        self._queue: queue.Queue[tuple[int, Block]] = queue.Queue(QUEUED_BLOCKS)
        self._lost = 0
        try:
            _sounddevice().check_input_settings(**self._settings)
        except _sounddevice().PortAudioError as error:
            raise self._refused(error) from error

    def blocks(self, size: int) -> Generator[Block, None, None]:
        try:
            stream = _sounddevice().InputStream(
                **self._settings, blocksize=size, dtype="float32", latency="low", callback=self._copy
            )
            stream.start()
        except _sounddevice().PortAudioError as error:
            raise self._refused(error) from error
        try:
            yield from self._captured()
        finally:
            # Closing hangs if the sound server is frozen.
            closer = threading.Thread(target=stream.close, daemon=True)
            closer.start()
            closer.join(STALLED_S)

    def _copy(self, samples: np.ndarray, count: int, _times: Any, flags: Any) -> None:
        """Runs on PortAudio's thread."""
        if flags.input_overflow:
            self._lost += count  # PortAudio does not say how many
        try:
            self._queue.put_nowait((self._lost, Block(samples.copy(), time.perf_counter())))
            self._lost = 0
        except queue.Full:
            self._lost += count

    def _captured(self) -> Iterator[Block]:
        """Lost samples come as NaN, so that time stays true and no velocity spans the gap."""
        patience_s = STARTING_S
        while True:
            try:
                lost, block = self._queue.get(timeout=patience_s)
            except queue.Empty:
                raise StreambssError(
                    f"{self.device.name!r} stopped delivering sound; check the device and the sound server"
                ) from None
            patience_s = STALLED_S
            if lost:
                yield Block(np.broadcast_to(np.float32("nan"), (lost, self.channels)), block.arrived)
            yield block

    def _refused(self, error: Exception) -> StreambssError:
        return StreambssError(
            f"{self.device.name!r} cannot record {self.channels} channel(s) at {self.rate_hz:g} Hz "
            f"({error.args[0]}); try other --channels, --rate or --device"
        )


def _sounddevice() -> ModuleType:
    """Imported late: without PortAudio, everything but the microphone still works."""
    try:
        import sounddevice
    except OSError as error:
        raise StreambssError(
            "PortAudio is not installed; install it (Debian or Ubuntu: apt install libportaudio2)"
        ) from error
    return sounddevice

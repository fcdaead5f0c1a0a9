"""Live capture through PortAudio."""

import queue
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.source import Block

DEFAULT_MOST_CHANNELS = 8
QUEUED_BLOCKS = 500
POLL_S, RETRY_S, STALLED_S = 0.1, 0.5, 1.2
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


def _found_again(device: Device) -> Device:
    """By its name alone, less ALSA's card number, which may change. No other microphone may stand in."""
    wanted = device.name.partition(" (hw:")[0]
    alike = [other for other in input_devices() if other.name.partition(" (hw:")[0] == wanted]
    if len(found := [other for other in alike if other.name == device.name] or alike) != 1:
        raise StreambssError(f"{device.name!r} is not back")
    return found[0]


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
        self._lost, self._is_finished = 0, threading.Event()
        self._stalled_from = 0.0  # unless a block comes first
        try:
            _sounddevice().check_input_settings(**self._settings)
        except _sounddevice().PortAudioError as error:
            raise self._refused(error) from error

    def blocks(self, size: int) -> Generator[Block, None, None]:
        """If the device fails they go on as NaN, with a fault, until it is back."""
        try:
            stream = self._started(size)
        except _sounddevice().PortAudioError as error:
            raise self._refused(error) from error
        # PortAudio's calls hang while the sound server is frozen, so from here on a thread makes them.
        keeper = threading.Thread(target=self._keep, args=(stream, size), daemon=True)
        keeper.start()
        try:
            yield from self._captured()
        finally:
            self._is_finished.set()
            keeper.join(STALLED_S)

    def _started(self, size: int) -> Any:
        stream = _sounddevice().InputStream(
            **self._settings, blocksize=size, dtype="float32", latency="low", callback=self._copy
        )
        self._stalled_from = time.perf_counter() + STARTING_S
        stream.start()
        return stream

    def _keep(self, stream: Any, size: int) -> None:
        """Open the device again whenever it has stalled, and close it at the end."""
        sounddevice = _sounddevice()
        while not self._is_finished.wait(RETRY_S):
            if time.perf_counter() > self._stalled_from:
                with suppress(sounddevice.PortAudioError, StreambssError):
                    stream.close()
                    if sounddevice._initialized:  # PortAudio lists the devices only as it starts
                        sounddevice._terminate()
                    sounddevice._initialize()
                    self._settings["device"] = _found_again(self.device).number
                    stream = self._started(size)
        stream.close()

    def _copy(self, samples: np.ndarray, count: int, _times: Any, flags: Any) -> None:
        """Runs on PortAudio's thread."""
        self._stalled_from = (now := time.perf_counter()) + STALLED_S
        if flags.input_overflow:
            self._lost += count  # PortAudio does not say how many
        try:
            self._queue.put_nowait((self._lost, Block(samples.copy(), now)))
            self._lost = 0
        except queue.Full:
            self._lost += count

    def _captured(self) -> Iterator[Block]:
        """Lost samples come as NaN, so that time stays true and no velocity spans the gap."""
        fault, until = None, time.perf_counter()  # the instant up to which samples have been given
        patience_s = STARTING_S
        while True:
            try:
                lost, block = self._queue.get(timeout=POLL_S)
            except queue.Empty:
                lost, block = 0, Block(np.empty((0, self.channels), np.float32), time.perf_counter())
            if fault or block.arrived - until > patience_s:  # only the clock can tell how much is lost
                fault = f"{self.device.name!r} has stopped delivering sound; trying to reconnect"
                lost = max(0, round((block.arrived - until) * self.rate_hz) - len(block.samples))
                until += lost / self.rate_hz
            if len(block.samples):
                fault, until, patience_s = None, block.arrived, STALLED_S
            if lost:
                yield Block(np.broadcast_to(np.float32("nan"), (lost, self.channels)), block.arrived, fault)
            yield block._replace(fault=fault)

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

"""A microphone as a source: its blocks in real time, with NaN for the samples that were lost."""

import time
from collections.abc import Generator, Iterator

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources import portaudio
from streambss.io.sources.capture import STALLED_S, STARTING_S, BlockQueue, Capture
from streambss.io.sources.devices import Device
from streambss.io.sources.source import Block

DEFAULT_MOST_CHANNELS = 8


class Microphone:
    """Nothing is captured until the first block is asked for."""

    mode: str | None = None

    def __init__(
        self, device: Device, *, rate_hz: float | None, channels: int | None, seconds: float | None
    ) -> None:
        default_channels = min(device.real_channels, DEFAULT_MOST_CHANNELS)
        self.device = device
        self.rate_hz = rate_hz or device.rate_hz
        self.channels = channels or default_channels
        self.length = None if seconds is None else round(seconds * self.rate_hz)
        if self.channels > device.channels:
            raise StreambssError(
                f"{device.name!r} has {device.real_channels} channel(s), not {self.channels}; "
                "lower --channels"
            )
        # A sound server is left to mix any other count. This depends on the count, not on whether it was
        # given, so that a loaded model gets the channels that it was learnt from.
        self._unmixed = max(default_channels, 2) <= self.channels <= device.real_channels
        sounddevice = portaudio.library()
        settings = {"device": device.number, "channels": self.channels, "samplerate": self.rate_hz}
        try:
            portaudio.call_with_timeout(lambda: sounddevice.check_input_settings(**settings))
        except sounddevice.PortAudioError as error:
            raise self._refused(error) from error

    def blocks(self, size: int) -> Generator[Block, None, None]:
        """If the device fails, the blocks go on as NaN, with a fault, until it is back."""
        capture = Capture(
            self.device, rate_hz=self.rate_hz, channels=self.channels, size=size, unmixed=self._unmixed
        )
        try:
            capture.start()
        except portaudio.library().PortAudioError as error:
            raise self._refused(error) from error
        try:
            yield from self._with_gaps_filled(capture.blocks)
        finally:
            capture.stop()

    def _with_gaps_filled(self, captured: BlockQueue) -> Iterator[Block]:
        """Lost samples come as NaN, so that time stamps stay true and no derivative is taken across a gap."""
        name = self.device.source.name if self.device.source else self.device.name
        nothing = np.empty((0, self.channels), np.float32)
        fault = None
        covered_until = time.perf_counter()  # samples or NaN have been yielded up to this time
        stall_time = covered_until + STARTING_S
        while True:
            lost, block = captured.get() or (0, Block(nothing, time.perf_counter()))
            if fault and block.arrived < covered_until:
                continue  # it was held up for so long that NaN has taken its place
            if block.fault:
                fault = block.fault
            elif block.arrived > stall_time:
                fault = f"{name!r} has stopped delivering sound; trying to reconnect"
            if fault:  # only the clock can tell how much is lost
                lost = max(0, round((block.arrived - covered_until) * self.rate_hz) - len(block.samples))
            covered_until += lost / self.rate_hz
            if len(block.samples) or block.fault:
                stall_time = block.arrived + STALLED_S
            if len(block.samples):
                fault, covered_until = None, block.arrived
            if lost:
                yield Block(np.broadcast_to(np.float32("nan"), (lost, self.channels)), block.arrived, fault)
            yield block._replace(fault=fault)

    def _refused(self, error: Exception) -> StreambssError:
        return StreambssError(
            f"{self.device.name!r} cannot record {self.channels} channel(s) at {self.rate_hz:g} Hz "
            f"({error.args[0]}); try other --channels, --rate or --device"
        )

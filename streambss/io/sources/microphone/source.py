"""A microphone as a source: its blocks in real time, with NaN for the samples that were lost."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.microphone import portaudio
from streambss.io.sources.microphone.capture import POLL_S, STARTING_S, Capture
from streambss.io.sources.microphone.devices import Device
from streambss.io.sources.source import Block

DEFAULT_MOST_CHANNELS = 8
STALLED_S = 1.2  # a stream that delivers nothing for this long has failed
RETRY_S = 0.5

Captured = Generator[tuple[int, Block] | None, None, None]  # with the samples lost before it; None while idle


class Microphone:
    """Nothing is captured until the first block is asked for."""

    mode: str | None = None
    channel_names: tuple[str, ...] = ()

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
        # For any other number of channels, the sound server mixes them. The choice depends only on the
        # number, and not on whether the user gave it, so that a loaded model gets the channels that it learnt
        # from.
        self._unmixed = max(default_channels, 2) <= self.channels <= device.real_channels
        self.notes: list[str] = []

    def blocks(self, size: int) -> Generator[Block, None, None]:
        """If the device fails, the blocks go on as NaN, with a fault, until it is back."""
        capture = Capture(
            self.device, rate_hz=self.rate_hz, channels=self.channels, size=size, unmixed=self._unmixed
        )
        with closing(_captured(capture)) as captured:
            next(captured)
            yield from self._with_gaps_filled(captured)

    def _with_gaps_filled(self, captured: Captured) -> Iterator[Block]:
        """Lost samples come as NaN, so that time stamps stay true and no derivative is taken across a gap."""
        name = self.device.source.name if self.device.source else self.device.name
        nothing = np.empty((0, self.channels), np.float32)
        fault = None
        covered_until = time.perf_counter()  # samples or NaN have been yielded up to this time
        stall_time = covered_until + STARTING_S
        for arrival in captured:
            lost, block = arrival or (0, Block(nothing, time.perf_counter()))
            if fault and block.arrived < covered_until:
                continue  # the block was delayed for so long that NaN has been yielded in its place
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


def _captured(capture: Capture) -> Captured:
    """Blocks from a child process, which is restarted whenever it ends or stalls.

    Only the first child's failure to open the device is an error.
    """
    with portaudio.results_of(capture.blocks) as results:
        yield portaudio.next_result(results)
        yield from _until_stalled(results, STARTING_S)
    while True:
        for _ in range(round(RETRY_S / POLL_S)):
            time.sleep(POLL_S)
            yield None
        with portaudio.results_of(capture.blocks) as results:
            yield from _until_stalled(results, portaudio.TIMEOUT_S)


def _until_stalled(results: Connection, starting_s: float) -> Captured:
    stall_time = time.perf_counter() + starting_s
    with suppress(StreambssError):
        while (has_result := results.poll(POLL_S)) or time.perf_counter() < stall_time:
            arrival = portaudio.next_result(results) if has_result else None
            if arrival and (len(arrival[1].samples) or arrival[1].fault):
                stall_time = time.perf_counter() + STALLED_S
            yield arrival

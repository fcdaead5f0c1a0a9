"""One PortAudio stream on one microphone, run in a child process. Sound from any other is discarded."""

import logging
import queue
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.microphone import portaudio
from streambss.io.sources.microphone.devices import Device, current_number
from streambss.io.sources.microphone.sound_server import ServerSource, ServerStream, SoundServer
from streambss.io.sources.source import Block

QUEUED_BLOCKS = 500
POLL_S = 0.1
STARTING_S = 5.0  # before a stream's first block, a sound server may have to wake the device
NAMED_POSITIONS = 8  # ALSA gives a stream up to this many loudspeaker positions before its aux ones

log = logging.getLogger("streambss")


class BlockQueue:
    """A bounded queue for one producer. Each block comes with the number of samples lost just before it."""

    def __init__(self) -> None:
        self._queue: queue.Queue[tuple[int, Block]] = queue.Queue(QUEUED_BLOCKS)
        self._lost = 0

    def put(self, lost: int, block: Block) -> None:
        try:
            self._queue.put_nowait((self._lost + lost, block))
            self._lost = 0
        except queue.Full:
            self._lost += lost + len(block.samples)

    def get_all(self) -> list[tuple[int, Block]]:
        """All the queued blocks, or an empty list if none arrives within `POLL_S`."""
        try:
            first = self._queue.get(timeout=POLL_S)
        except queue.Empty:
            return []
        return [first, *(self._queue.get_nowait() for _ in range(self._queue.qsize()))]


class Capture:
    """With `unmixed`, the sound server may not remix channels, so channel k is the microphone's channel k."""

    def __init__(self, device: Device, *, rate_hz: float, channels: int, size: int, unmixed: bool) -> None:
        self._device, self._channels, self._unmixed, self._rate_hz = device, channels, unmixed, rate_hz
        self._settings = {"samplerate": rate_hz, "blocksize": size, "dtype": "float32", "latency": "low"}
        self._stream: Any = None
        self._columns = list(range(channels))  # the stream's channels that are passed on
        self._client = -1  # the sound server's number for the client that owns the stream

    def blocks(self) -> Iterator[tuple[int, Block]]:
        """Yield each block with the number of samples lost before it.

        The first block is empty, and signals that the stream is open. The blocks end if the stream must be
        reopened.
        """
        self._queue, number = BlockQueue(), current_number(self._device)
        try:
            if self._device.source:
                server = SoundServer()
                blocks = self._confirmed(
                    server, self._open_on_server(number, server, self._device.source.name)
                )
            else:
                self._open_stream(number, self._channels)
                blocks = chain.from_iterable(iter(self._queue.get_all, None))
            yield 0, self._empty_block()
            self._stream.start()
        except portaudio.library().PortAudioError as error:
            raise StreambssError(
                f"{self._device.name!r} cannot record {self._channels} channel(s) at {self._rate_hz:g} Hz "
                f"({error.args[0]}); try other --channels, --rate or --device"
            ) from error
        yield from blocks

    def _open_stream(self, number: int, channels: int) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream = portaudio.library().InputStream(
            device=number, channels=channels, callback=self._on_samples, **self._settings
        )

    def _open_on_server(self, number: int, server: SoundServer, name: str) -> ServerSource:
        if not (source := server.source_named(name)):
            raise StreambssError(f"{name!r} is gone; connect it again")
        if not (self._unmixed and self._open_unmixed(number, server, source)):
            with server.routed_to(source, unmixed=False):
                self._open_server_stream(number, server, self._channels)
        return source

    def _open_unmixed(self, number: int, server: SoundServer, source: ServerSource) -> bool:
        """Open the narrowest stream that carries each wanted channel on its own, if there is one."""
        widest = min(self._channels + NAMED_POSITIONS, self._device.channels)
        with server.routed_to(source, unmixed=True), suppress(portaudio.library().PortAudioError):
            for width in range(self._channels, widest + 1):
                stream = self._open_server_stream(number, server, width)
                if len(stream.channel_map) != width:
                    return False  # the ALSA configuration does its own routing
                if columns := server.columns(source, stream, self._channels):
                    self._columns = columns
                    return True
        log.warning(
            "the sound server mixes the channels of %r; for each on its own, choose a `hw:` --device",
            source.name,
        )
        return False

    def _open_server_stream(self, number: int, server: SoundServer, channels: int) -> ServerStream:
        clients = server.own_clients()
        self._open_stream(number, channels)
        if not (stream := server.new_stream(clients, STARTING_S)):
            raise StreambssError(f"the sound server did not connect {self._device.label!r}; restart it")
        self._client = stream.client
        return stream

    def _on_samples(self, samples: np.ndarray, count: int, _times: Any, flags: Any) -> None:
        """Runs on PortAudio's thread."""
        lost = count if flags.input_overflow else 0  # PortAudio does not say how many, so assume one block
        self._queue.put(lost, Block(samples.take(self._columns, axis=1), time.perf_counter()))

    def _confirmed(self, server: SoundServer, source: ServerSource) -> Iterator[tuple[int, Block]]:
        """Yield only blocks that came from `source`, since a sound server can move a stream at any time.

        A block is held until the server, asked after the block arrived, confirms the source. While the stream
        is on another source, empty blocks with a fault are yielded. A move may be deliberate, so it is never
        undone.
        """
        was_moved = False
        while True:
            arrived, stream = self._queue.get_all(), server.streams().get(self._client)
            if stream is None:  # ALSA is replacing it after an overflow, or the server has dropped it
                yield from ((lost + len(block.samples), self._empty_block()) for lost, block in arrived)
                continue
            if stream.source == source.number and not was_moved:
                yield from arrived
                continue
            present, other = server.source_named(source.name), server.source_numbered(stream.source)
            if present and (present.number != source.number or stream.source == source.number):
                return  # plugged in again, or moved back; the buffers may still hold the other's sound
            if other:
                remedy = "move it back, or restart to use that one" if present else "waiting for the first"
                fault = f"the sound server moved the input from {source.name!r} to {other.name!r}; {remedy}"
                yield 0, self._empty_block(fault)
            was_moved = True
            time.sleep(POLL_S / 2)

    def _empty_block(self, fault: str | None = None) -> Block:
        return Block(np.empty((0, self._channels), np.float32), time.perf_counter(), fault)

"""Keeping a PortAudio stream open on one microphone, and queueing that microphone's blocks only."""

import logging
import queue
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources import portaudio
from streambss.io.sources.devices import Device, current_number
from streambss.io.sources.sound_server import ServerSource, ServerStream, SoundServer
from streambss.io.sources.source import Block

QUEUED_BLOCKS = 500
POLL_S, RETRY_S = 0.1, 0.5
STALLED_S = 1.2  # a stream that delivers nothing for this long has failed
STARTING_S = 5.0  # the same before its first block, since a sound server may have to wake the device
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

    def get(self) -> tuple[int, Block] | None:
        """The oldest block, or None if there is none within `POLL_S`."""
        try:
            return self._queue.get(timeout=POLL_S)
        except queue.Empty:
            return None

    def get_all(self) -> list[tuple[int, Block]]:
        first = self.get()
        return [first, *(self._queue.get_nowait() for _ in range(self._queue.qsize()))] if first else []


class Capture:
    """Fills `blocks` from `start` to `stop`, and opens the device again whenever its stream stalls.

    A sound server can move a stream to another source without a pause. So behind one, a block is held until
    the server, asked after the block arrived, confirms the source. While the stream is on another source,
    `blocks` gets empty blocks with a fault. With `unmixed`, channel k is the source's channel k.
    """

    def __init__(self, device: Device, *, rate_hz: float, channels: int, size: int, unmixed: bool) -> None:
        self.blocks = BlockQueue()
        self._device, self._channels, self._unmixed = device, channels, unmixed
        self._settings = {"samplerate": rate_hz, "blocksize": size, "dtype": "float32", "latency": "low"}
        self._stream: Any = None
        self._columns = list(range(channels))  # those of the stream that are passed on
        self._stall_time = 0.0  # when to open the device again, unless a block comes first
        self._is_stopping = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        # The rest is used only behind a sound server.
        self._server: SoundServer | None = None
        self._source = device.source  # as it was when the stream was opened
        self._client = -1  # the stream's, on the server
        self._unconfirmed = BlockQueue()
        self._was_moved = False

    def start(self) -> None:
        """From its return, only the watchdog thread makes calls that can hang."""
        portaudio.call_with_timeout(lambda: self._open(self._device.number))
        self._watchdog.start()

    def stop(self) -> None:
        self._is_stopping.set()
        self._watchdog.join(STALLED_S)
        if self._watchdog.is_alive():
            portaudio.skip_cleanup_at_exit()

    def _open(self, number: int) -> None:
        try:
            if self._source:
                self._open_on_server(number, self._source.name)
            else:
                self._open_stream(number, self._channels)
            self._stall_time = time.perf_counter() + STARTING_S
            self._stream.start()
        except Exception:
            self._stall_time = 0.0
            self._close()
            raise

    def _open_stream(self, number: int, channels: int) -> None:
        self._close_stream()
        self._stream = portaudio.library().InputStream(
            device=number, channels=channels, callback=self._on_samples, **self._settings
        )

    def _open_on_server(self, number: int, name: str) -> None:
        self._server = server = SoundServer()
        if not (source := server.source_named(name)):
            raise StreambssError(f"{name!r} is gone; connect it again")
        self._source, self._unconfirmed, self._was_moved = source, BlockQueue(), False
        if self._unmixed and self._open_unmixed(number, server, source):
            return
        with server.routed_to(source, unmixed=False):
            self._open_server_stream(number, server, self._channels)
        self._columns = list(range(self._channels))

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

    def _close_stream(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def _close(self) -> None:
        self._close_stream()
        if self._server:
            self._server.close()
            self._server = None

    def _on_samples(self, samples: np.ndarray, count: int, _times: Any, flags: Any) -> None:
        """Runs on PortAudio's thread."""
        block = Block(samples.take(self._columns, axis=1), time.perf_counter())
        lost = count if flags.input_overflow else 0  # PortAudio does not say how many, so assume one block
        (self._unconfirmed.put if self._source else self._deliver)(lost, block)

    def _deliver(self, lost: int, block: Block) -> None:
        self._stall_time = block.arrived + STALLED_S
        self.blocks.put(lost, block)

    def _watch(self) -> None:
        errors = (portaudio.library().PortAudioError, StreambssError)
        while not self._is_stopping.is_set():
            if self._server and self._source:
                with suppress(StreambssError):  # nothing is delivered, so the stream soon counts as stalled
                    self._confirm_source(self._server, self._source)
            else:
                self._is_stopping.wait(RETRY_S)
            if time.perf_counter() > self._stall_time and not self._is_stopping.is_set():
                with suppress(*errors):
                    self._close()
                    portaudio.rescan_devices()
                    self._open(current_number(self._device))
        self._close()

    def _confirm_source(self, server: SoundServer, source: ServerSource) -> None:
        """Deliver the blocks that have arrived if the stream is still on `source`, or else a fault."""
        arrived = self._unconfirmed.get_all()
        stream = server.streams().get(self._client)
        if stream is None:  # ALSA is replacing it after an overflow, or the server has dropped it
            for lost, block in arrived:
                self.blocks.put(lost + len(block.samples), block._replace(samples=block.samples[:0]))
        elif stream.source == source.number and not self._was_moved:
            for lost, block in arrived:
                self._deliver(lost, block)
        else:
            self._was_moved = True
            self._report_move(server, source, stream)

    def _report_move(self, server: SoundServer, source: ServerSource, stream: ServerStream) -> None:
        """A move away from a source that still exists may be deliberate, so it is never undone."""
        present, other = server.source_named(source.name), server.source_numbered(stream.source)
        if present and (present.number != source.number or stream.source == source.number):
            # It was plugged in again, or the stream was moved back. Open a new stream in either case,
            # because the buffers of this one may still hold the other microphone's sound.
            self._stall_time = 0.0
        elif other:
            remedy = "move it back, or restart to use that one" if present else "waiting for the first"
            fault = f"the sound server moved the input from {source.name!r} to {other.name!r}; {remedy}"
            self._deliver(0, Block(np.empty((0, self._channels), np.float32), time.perf_counter(), fault))
            self._is_stopping.wait(POLL_S / 2)

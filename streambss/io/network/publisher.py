"""The publishing socket: an engine sends rows and statuses through it, and a sender input samples."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import zmq

from streambss.core.errors import StreambssError
from streambss.io.network.backlogs import Backlogs
from streambss.io.network.endpoint import IPC, claimed, in_use, is_ipv6, is_local, only_for_the_owner
from streambss.io.network.keys import ServerKeys, authenticating
from streambss.io.network.messages import BACKLOG, SAMPLES_TOPIC, Message, Samples, Status, Trajectory, encode
from streambss.io.sources.source import Block, Source

if TYPE_CHECKING:  # a sender has no engine, and need not wait for Numba
    from streambss.engine.chunk import Chunk

MOST_VALUES = 4096  # in a message, so that the backlog is at most 164 MB
LINGER_MS = 1000  # how long closing waits for messages that are still queued after `drain`
POLL_MS = 100  # how often a wait checks whether to stop


class Publisher:
    """Sends never wait, and a subscriber that falls behind loses messages, unless `lossless`.

    Every wait ends once `stopping` returns True.
    """

    def __init__(self, socket: zmq.Socket, lossless: bool, stopping: Callable[[], bool]) -> None:
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)  # with any wildcard port filled in
        self._socket, self._lossless, self._stopping = socket, lossless, stopping
        self._stream = uuid.uuid4().hex
        self._sent: Counter[str | None] = Counter()
        self._backlogs = Backlogs()
        self._end: Message | None = None  # the last message, once it has been sent

    def wait_for(self, subscribers: int) -> None:
        """Wait for that many `subscribers`, and a moment longer for them to name all their topics."""
        while subscribers and not self._stopping():
            if self._socket.poll(POLL_MS):
                self._read_subscriptions()
            elif len(self._backlogs.connections) >= subscribers:
                return

    def send_rows(self, chunk: "Chunk", mode: str, rate_hz: float) -> None:
        most, runs = MOST_VALUES // max(chunk.sources, default=1), _even_runs(chunk.time_s, rate_hz)
        for first, last in ((k, min(k + most, end)) for start, end in runs for k in range(start, end, most)):
            for name, columns, sigma in chunk.by_source():
                self._send(
                    Trajectory(
                        stream=self._stream,
                        seq=self._next_seq(name),
                        name=name,
                        time_s=float(chunk.time_s[first]),
                        rate_hz=rate_hz,
                        sigma=sigma[first:last],
                        columns=columns,
                        mode=mode,
                        model=chunk.model,
                        verdict=chunk.verdict,
                    )
                )

    def send_status(self, status: Status) -> None:
        """Send the status, with its `stream`, `seq` and `sent` filled in."""
        self._read_subscriptions()  # unread subscription messages would pile up
        sent = {name: count for name, count in self._sent.items() if name is not None}
        self._send(replace(status, stream=self._stream, seq=self._next_seq(None), sent=sent))

    def send_samples(self, source: Source, blocks: Iterable[Block]) -> None:
        """Send all the blocks, and then an empty message with `ended` set, whose fault is any error."""
        sent, failure = 0, None

        def send(samples: np.ndarray, fault: str | None, ended: bool = False) -> None:
            self._read_subscriptions()
            seq, time_s = self._next_seq(SAMPLES_TOPIC), sent / source.rate_hz
            self._send(
                Samples(
                    self._stream,
                    seq,
                    time_s,
                    source.rate_hz,
                    samples,
                    source.mode,
                    ended,
                    fault,
                    source.channel_names,
                )
            )

        try:
            for block in blocks:
                for first in range(0, len(block.samples), most := MOST_VALUES // source.channels):
                    send(samples := block.samples[first : first + most], block.fault)
                    sent += len(samples)
                if self._stopping():
                    break
        except Exception as error:
            failure = str(error)
            raise
        finally:
            send(np.empty((0, source.channels)), failure, ended=True)

    def drain(self) -> None:
        """Wait until the subscribers have taken everything. Unless lossless, give up on any that has stalled.

        A live stream is normally ended by Ctrl-C, so in that case only a second Ctrl-C ends this wait.
        """
        was_stopping = self._stopping() and not self._lossless
        may_be_dropped = not self._lossless and self._backlogs.queued > BACKLOG / 2
        with suppress(KeyboardInterrupt):
            is_taken = self._backlogs.wait(lambda: self._stopping() and not was_stopping, self._lossless)
            if is_taken and may_be_dropped and self._end:
                self._send(self._end)
                self._backlogs.wait(self._stopping, ignores_stalls=False)

    def _next_seq(self, name: str | None) -> int:
        self._sent[name] += 1
        return self._sent[name] - 1

    def _send(self, message: Message) -> None:
        *frames, payload = encode(message)
        self._end = message if not isinstance(message, Trajectory) and message.ended else None
        last_frame = self._backlogs.tracked(payload, is_last=self._end is not None)
        while True:
            try:
                self._socket.send_multipart([*frames, last_frame])
                return
            except zmq.Again:  # only if lossless
                if self._stopping():
                    self._socket.setsockopt(zmq.XPUB_NODROP, False)

    def _read_subscriptions(self) -> None:
        with suppress(zmq.Again):
            while True:
                frame = self._socket.recv(zmq.NOBLOCK, copy=False)
                if frame.bytes.startswith(b"\x01"):
                    # A subscriber sends one of these for each topic, so count connections instead.
                    self._backlogs.connections.add(int(frame.get(zmq.SRCFD)))


@contextmanager
def publishing(
    endpoint: str,
    *,
    lossless: bool = False,
    server_keys: ServerKeys | None = None,
    unencrypted: bool = False,
    stopping: Callable[[], bool] = lambda: False,
) -> Iterator[Publisher]:
    endpoint = endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:")  # ZeroMQ binds to no host names
    if not endpoint.startswith((IPC, "tcp://")):
        raise StreambssError(f"{endpoint!r} is no endpoint; write ipc://PATH or tcp://127.0.0.1:PORT")
    if not (is_local(endpoint) or server_keys or unencrypted):
        raise StreambssError(
            f"other machines could read the stream at {endpoint}; "
            "encrypt it with --key and --allow (see `streambss keys`), or add --unencrypted to allow that"
        )
    with ExitStack() as stack:
        stack.enter_context(claimed(endpoint))
        socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.XPUB))
        socket.sndhwm, socket.linger, socket.sndtimeo = BACKLOG, LINGER_MS, POLL_MS
        socket.ipv6 = is_ipv6(endpoint)
        socket.maxmsgsize = 4096  # subscribers send only topics
        socket.setsockopt(zmq.XPUB_VERBOSE, True)
        socket.setsockopt(zmq.XPUB_NODROP, lossless)
        if server_keys:
            stack.enter_context(authenticating(socket, server_keys))
        try:
            with only_for_the_owner():
                socket.bind(endpoint)
        except zmq.ZMQError as error:
            if error.errno == zmq.EADDRINUSE:
                raise in_use(endpoint) from error
            raise StreambssError(
                f"cannot publish on {endpoint}: {error}; choose another with --publish"
            ) from error
        publisher = Publisher(socket, lossless, stopping)
        try:
            yield publisher
        finally:
            publisher.drain()


def _even_runs(time_s: np.ndarray, rate_hz: float) -> list[tuple[int, int]]:
    """The ranges of rows between gaps. A message has only its first row's time, so it cannot span a gap."""
    if not len(time_s):
        return []
    if (time_s[-1] - time_s[0]) * rate_hz < len(time_s) - 0.5:
        return [(0, len(time_s))]
    return list(pairwise([0, *np.flatnonzero(np.diff(time_s) * rate_hz > 1.5) + 1, len(time_s)]))

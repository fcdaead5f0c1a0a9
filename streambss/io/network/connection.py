"""A SUB socket that notices when its publisher refuses it, ends or vanishes, and connects again."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import zmq
from zmq.utils.monitor import recv_monitor_message

from streambss.core.errors import StreambssError
from streambss.io.network.endpoint import IPC, is_ipv6
from streambss.io.network.keys import KeyFile, use_client_keys
from streambss.io.network.messages import BACKLOG

LARGEST_MESSAGE = 2**26  # bytes; a second of 64 channels at 192 kHz fits
POLL_MS = 100  # no wait is longer, because on Windows Ctrl-C does not interrupt one
HEARTBEAT_MS, HEARTBEAT_TIMEOUT_MS = 1000, 4000
RETRY_S = 1.0  # after a refusal
REFUSALS = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL

log = logging.getLogger("streambss")


@dataclass
class Connection:
    endpoint: str
    topics: list[str]
    key: KeyFile | None
    server_key: KeyFile | None
    is_up: bool = False  # as of the last poll that found no message
    _was_refused: bool = False

    def messages(self) -> Iterator[list[bytes] | None]:
        """Yield each message's frames for ever, and None for each `POLL_MS` that passes without one."""
        while True:
            with ExitStack() as stack:
                yield from self._until_lost(stack)
            self.is_up, retry_time = False, time.monotonic() + RETRY_S * self._was_refused
            yield None
            while time.monotonic() < retry_time:
                time.sleep(POLL_MS / 1000)
                yield None

    def _until_lost(self, stack: ExitStack) -> Iterator[list[bytes] | None]:
        """Returns when the socket must be replaced. After an orderly close, ZeroMQ reconnects by itself."""
        context = stack.enter_context(zmq.Context())
        socket, events = self._connected(stack, context, self.topics)
        # Heartbeats use a separate connection. Behind a full queue of messages they would time out, and
        # ZeroMQ would drop a healthy connection.
        heartbeats = None if self.endpoint.startswith(IPC) else self._connected(stack, context, [])[1]
        has_vanished, has_failed = False, False
        while True:
            try:
                yield socket.recv_multipart()
                has_vanished = False
                continue
            except zmq.Again:
                has_vanished, was_vanished = zmq.EVENT_DISCONNECTED in _drained(heartbeats), has_vanished
            for event in _drained(events):
                if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                    self.is_up, self._was_refused, has_failed = True, False, False
                elif event == zmq.EVENT_DISCONNECTED:
                    self.is_up = has_vanished = was_vanished = False
                elif event & REFUSALS or has_failed:
                    self._tell_of_refusal(event)
                    return
                # A server hangs up if it cannot decrypt the greeting, but also if it exits, so retry once.
                else:
                    has_failed = True
            if not socket.poll(0):
                if was_vanished and self.is_up:
                    return
                yield None

    def _connected(
        self, stack: ExitStack, context: zmq.Context, topics: list[str]
    ) -> tuple[zmq.Socket, zmq.Socket]:
        """A connected socket and its monitor. A socket with no topics serves to send heartbeats."""
        socket = stack.enter_context(context.socket(zmq.SUB))
        socket.linger, socket.maxmsgsize = 0, LARGEST_MESSAGE
        socket.rcvhwm, socket.rcvtimeo = BACKLOG, POLL_MS
        socket.ipv6, socket.connect_timeout = is_ipv6(self.endpoint), HEARTBEAT_TIMEOUT_MS
        if not topics:
            socket.heartbeat_ivl, socket.heartbeat_timeout = HEARTBEAT_MS, HEARTBEAT_TIMEOUT_MS
        use_client_keys(socket, self.key, self.server_key)
        for topic in topics:
            socket.subscribe(topic)
        watched = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | REFUSALS
        monitor = stack.enter_context(socket.get_monitor_socket(watched | zmq.EVENT_DISCONNECTED))
        stack.callback(socket.disable_monitor)
        try:
            socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            raise StreambssError(
                f"cannot subscribe to {self.endpoint!r}: {error.strerror}; write ipc://PATH or tcp://HOST:PORT"
            ) from error
        return socket, monitor

    def _tell_of_refusal(self, event: int) -> None:
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            cause = "it does not allow your key; have your .key file given to its --allow"
        elif self.key:
            cause = "it has another key than --server-key, or is not encrypted"
        else:
            cause = "it may be encrypted; give --key and --server-key"
        if not self._was_refused:
            log.warning("%s refused the connection: %s. Trying again", self.endpoint, cause)
        self._was_refused = True


def _drained(monitor: zmq.Socket | None) -> list[int]:
    events = []
    while monitor and monitor.poll(0):
        events.append(recv_monitor_message(monitor)["event"])
    return events

"""Reading a published stream."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import zmq

from streambss.core.errors import StreambssError
from streambss.io.network.endpoint import default_endpoint
from streambss.io.network.keys import KeyFile, use_client_keys
from streambss.io.network.messages import SIGMA_TOPIC, STATUS_TOPIC, Status, Trajectory, decode, source_topic

LARGEST_MESSAGE = 2**26  # bytes; a second of 64 channels at 192 kHz fits

Decoded = TypeVar("Decoded")

log = logging.getLogger("streambss")


def subscribe(
    endpoint: str | None = None,
    *,
    sources: str | Iterable[str] | None = None,
    timeout_s: float | None = None,
    key: KeyFile | None = None,
    server_key: KeyFile | None = None,
) -> Iterator[Trajectory | Status]:
    """Yield a stream's messages, up to and including the `Status` that has `ended` set.

    It may start before or after the engine. If the engine is killed, it carries on with the next one at that
    endpoint. A gap or a restart is logged, and marked by the next message's `missed` or `restarted`.
    Malformed messages are logged and skipped.

    Args:
        endpoint: By default, the engine's default.
        sources: The names of the sources to receive. By default, all.
        timeout_s: Raise `TimeoutError` after this long without a message. By default, wait for ever.
        key, server_key: For an encrypted stream: your own .key_secret file, and the engine's .key file.
    """
    endpoint = endpoint or default_endpoint()
    names = [sources] if isinstance(sources, str) else sources
    topics = [STATUS_TOPIC, *([SIGMA_TOPIC] if names is None else map(source_topic, names))]
    stream, expected = None, dict[str | None, int]()  # the next `seq` of each source, and of the status
    with subscription(endpoint, topics, decode, timeout_s, key, server_key) as messages:
        for message in messages:
            if message is None:
                raise TimeoutError(f"nothing came from {endpoint} for {timeout_s:g} s")
            if stream not in (None, message.stream):
                log.warning("the engine has restarted, and its time with it")
                message, expected = replace(message, restarted=True), {}
            name = None if isinstance(message, Status) else message.name
            if (missed := message.seq - expected.get(name, message.seq)) > 0:
                log.warning("missed %d message(s) of %s", missed, "status" if name is None else repr(name))
                message = replace(message, missed=missed)
            stream, expected[name] = message.stream, message.seq + 1
            yield message
            if isinstance(message, Status) and message.ended:
                return


@contextmanager
def subscription(
    endpoint: str,
    topics: list[str],
    read: Callable[[list[bytes]], Decoded],
    timeout_s: float | None,
    key: KeyFile | None,
    server_key: KeyFile | None,
) -> Iterator[Iterator[Decoded | None]]:
    """An endless iterator of decoded messages, with None each time `timeout_s` passes without one."""
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger, socket.maxmsgsize = 0, LARGEST_MESSAGE
        socket.rcvtimeo = -1 if timeout_s is None else round(1000 * timeout_s)
        use_client_keys(socket, key, server_key)
        for topic in topics:
            socket.subscribe(topic)
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise StreambssError(
                f"cannot subscribe to {endpoint!r}: {error.strerror}; write ipc://PATH or tcp://HOST:PORT"
            ) from error

        def messages() -> Iterator[Decoded | None]:
            while True:
                try:
                    yield read(socket.recv_multipart())
                except zmq.Again:
                    yield None
                except StreambssError as error:
                    log.warning("%s; skipped", error)

        yield messages()

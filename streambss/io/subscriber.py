"""Reading a published stream."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import zmq

from streambss.errors import StreambssError
from streambss.io.endpoint import default_endpoint
from streambss.io.messages import SIGMA_TOPIC, STATUS_TOPIC, Status, Trajectory, decode, source_topic

LARGEST_MESSAGE = 2**28  # bytes; a second of 64 channels at 768 kHz fits

Decoded = TypeVar("Decoded")

log = logging.getLogger("streambss")


def subscribe(
    endpoint: str | None = None, *, sources: str | Iterable[str] | None = None, timeout_s: float | None = None
) -> Iterator[Trajectory | Status]:
    """Yield a stream's messages, up to and including the `Status` that has `ended` set.

    It may start before or after the engine. Malformed messages are logged and skipped.

    Args:
        endpoint: By default, the engine's default.
        sources: The names of the sources to receive. By default, all.
        timeout_s: Raise `TimeoutError` after this long without a message. By default, wait for ever.
    """
    endpoint = endpoint or default_endpoint()
    names = [sources] if isinstance(sources, str) else sources
    topics = [STATUS_TOPIC, *([SIGMA_TOPIC] if names is None else map(source_topic, names))]
    with subscription(endpoint, topics, decode, timeout_s) as messages:
        for message in messages:
            if message is None:
                raise TimeoutError(f"nothing came from {endpoint} for {timeout_s:g} s")
            yield message
            if isinstance(message, Status) and message.ended:
                return


@contextmanager
def subscription(
    endpoint: str, topics: list[str], read: Callable[[list[bytes]], Decoded], timeout_s: float | None
) -> Iterator[Iterator[Decoded | None]]:
    """Messages without end, and None for each `timeout_s` that passes without one."""
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger, socket.maxmsgsize = 0, LARGEST_MESSAGE
        socket.rcvtimeo = -1 if timeout_s is None else round(1000 * timeout_s)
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

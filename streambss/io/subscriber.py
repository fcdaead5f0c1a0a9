"""Reading a published stream."""

import logging
from collections.abc import Iterable, Iterator

import zmq

from streambss.errors import StreambssError
from streambss.io.endpoint import default_endpoint
from streambss.io.messages import SIGMA_TOPIC, STATUS_TOPIC, Status, Trajectory, decode, source_topic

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
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger = 0
        for topic in [STATUS_TOPIC, *([SIGMA_TOPIC] if names is None else map(source_topic, names))]:
            socket.subscribe(topic)
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise StreambssError(
                f"cannot subscribe to {endpoint!r}: {error.strerror}; write ipc://PATH or tcp://HOST:PORT"
            ) from error

        socket.rcvtimeo = -1 if timeout_s is None else round(1000 * timeout_s)
        while True:
            try:
                message = decode(socket.recv_multipart())
            except zmq.Again:
                raise TimeoutError(f"nothing came from {endpoint} for {timeout_s:g} s") from None
            except StreambssError as error:
                log.warning("%s; skipped", error)
                continue
            yield message
            if isinstance(message, Status) and message.ended:
                return

"""Reading a published stream."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

from streambss.core.errors import StreambssError
from streambss.io.network.connection import Connection
from streambss.io.network.endpoint import default_endpoint
from streambss.io.network.keys import KeyFile
from streambss.io.network.messages import SIGMA_TOPIC, STATUS_TOPIC, Status, Trajectory, decode, source_topic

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

    It may start before or after the engine. If the engine is killed or vanishes, it logs that and waits for
    the next one at that endpoint. A gap or a restart is logged, and marked by the next message's `missed` or
    `restarted`. A refused key is logged and tried again. Malformed messages are logged and skipped.

    Args:
        endpoint: By default, the engine's default.
        sources: The names of the sources to receive. By default, all.
        timeout_s: Raise `TimeoutError` after this long without a message. By default, wait for ever.
        key, server_key: For an encrypted stream: your own .key_secret file, and the engine's .key file.
    """
    endpoint = endpoint or default_endpoint()
    names = [sources] if isinstance(sources, str) else sources
    topics = [STATUS_TOPIC, *([SIGMA_TOPIC] if names is None else map(source_topic, names))]
    connection, waiting_since = Connection(endpoint, topics, key, server_key), time.monotonic()
    stream, expected = None, dict[str | None, int]()  # the next `seq` of each source, and of the status
    until_s, is_heard = 0.0, False
    with closing(decoded(connection, decode)) as messages:
        for message in messages:
            if message is None:
                if is_heard and not (is_heard := connection.is_up):
                    log.warning(
                        "the engine is gone with no last status, so any rows after %.2f s are missed; "
                        "waiting for it, or for the next",
                        until_s,
                    )
                if timeout_s is not None and time.monotonic() - waiting_since > timeout_s:
                    raise TimeoutError(f"nothing came from {endpoint} for {timeout_s:g} s")
                continue
            if stream not in (None, message.stream):
                log.warning("the engine has restarted, and its time with it")
                message, expected = replace(message, restarted=True), {}
            name = None if isinstance(message, Status) else message.name
            if missed := _missed(name, message.seq, expected):
                message = replace(message, missed=missed)
            stream, expected[name], is_heard = message.stream, message.seq + 1, True
            if isinstance(message, Trajectory):
                until_s = message.time_s + len(message.sigma) / message.rate_hz
            elif message.ended:
                missed += sum(_missed(own, count, expected) for own, count in message.sent.items())
                yield replace(message, missed=missed)
                return
            yield message
            waiting_since = time.monotonic()


def decoded(
    connection: Connection, read: Callable[[list[bytes]], Decoded]
) -> Generator[Decoded | None, None, None]:
    """The connection's messages, decoded by `read`. Malformed ones are logged and skipped."""
    for frames in connection.messages():
        try:
            yield None if frames is None else read(frames)
        except StreambssError as error:
            log.warning("%s; skipped", error)


def _missed(name: str | None, seq: int, expected: dict[str | None, int]) -> int:
    if missed := max(seq - expected.get(name, seq), 0):
        log.warning("missed %d message(s) of %s", missed, "status" if name is None else repr(name))
    return missed

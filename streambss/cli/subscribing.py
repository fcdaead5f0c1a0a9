"""What `subscribe` and `transcribe` have in common."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from streambss.engine.names import listed_sources
from streambss.errors import StreambssError
from streambss.io.endpoint import default_endpoint
from streambss.io.messages import Status, Trajectory
from streambss.io.subscriber import subscribe


def reported_stream(
    endpoint: str | None, names: tuple[str, ...], timeout_s: float | None
) -> Iterator[Trajectory | Status]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # close any file, as Ctrl-C does
    if endpoint is None:
        click.echo(f"subscribing to {default_endpoint()}", err=True)
    return _reported(subscribe(endpoint, sources=names or None, timeout_s=timeout_s), names)


@contextmanager
def until_the_reader_leaves() -> Iterator[None]:
    """A closed pipe on standard output is an ordinary end."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush complains


def _reported(
    messages: Iterable[Trajectory | Status], wanted: tuple[str, ...]
) -> Iterator[Trajectory | Status]:
    """The same messages, with verdicts, sources and losses told on standard error."""

    stream, verdict, last_seq = None, None, dict[str, int]()
    sources, offered, profiles = dict[str, int](), dict[str, int](), dict[str, str]()
    for message in messages:
        if (stream := stream or message.stream) != message.stream:
            raise StreambssError("the engine has restarted, and its time with it; subscribe again")
        yield message
        if isinstance(message, Status):
            if message.verdict != verdict:
                click.echo(f"{message.verdict}: {message.reason}", err=True)
            if message.sources != sources:
                absent = ", ".join(name for name in wanted if name not in message.sources)
                waiting = f"; waiting for {absent}" if absent else ""
                click.echo(f"sources: {listed_sources(message.sources)}{waiting}", err=True)
            verdict, sources = message.verdict, message.sources
            offered, profiles = offered | sources, message.profiles
            continue
        if missed := message.seq - 1 - last_seq.get(message.name, message.seq - 1):
            click.echo(
                f"missed {missed} message(s) of {message.name} before {message.time_s:.2f} s", err=True
            )
        last_seq[message.name] = message.seq
    if offered and (unknown := set(wanted) - set(offered)):
        name = min(unknown)
        advice = (
            f"that profile ended {profiles[name]}"
            if name in profiles
            else f"choose from {', '.join(offered)}"
        )
        raise StreambssError(f"the stream had no source {name!r}; {advice}")

"""What `subscribe`, `transcribe` and `view` have in common."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from streambss.cli.options import SubscriberOptions
from streambss.core.errors import StreambssError
from streambss.engine.names import listed_sources
from streambss.io.network.endpoint import default_endpoint
from streambss.io.network.messages import Status, Trajectory
from streambss.io.network.subscriber import subscribe


def messages_of(options: SubscriberOptions) -> Iterator[Trajectory | Status]:
    return subscribe(**{**vars(options), "sources": options.sources or None})


def reported_stream(options: SubscriberOptions) -> Iterator[Trajectory | Status]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # close any file, as Ctrl-C does
    if options.endpoint is None:
        click.echo(f"subscribing to {default_endpoint()}", err=True)
    return _reported(messages_of(options), options.sources)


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
    """The same messages, with verdicts, sources and faults told on standard error."""
    last, offered = Status("", 0, "", "", {}, 0, False), dict[str, int]()
    for message in messages:
        yield message
        if isinstance(message, Status):
            if message.verdict != last.verdict:
                click.echo(f"{message.verdict}: {message.reason}", err=True)
            if message.sources != last.sources:
                absent = ", ".join(name for name in wanted if name not in message.sources)
                waiting = f"; waiting for {absent}" if absent else ""
                click.echo(f"sources: {listed_sources(message.sources)}{waiting}", err=True)
            if message.fault != last.fault:
                click.echo(message.fault or "the input is back", err=True)
            last, offered = message, offered | message.sources
    profiles = last.profiles
    if offered and (unknown := set(wanted) - set(offered)):
        name = min(unknown)
        advice = (
            f"that profile ended {profiles[name]}"
            if name in profiles
            else f"choose from {', '.join(offered)}"
        )
        raise StreambssError(f"the stream had no source {name!r}; {advice}")

import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streambss.cli.files import ROW_SUFFIXES, Output, check_outputs, tell_of_new_file
from streambss.cli.options import FILE, overwrite_option, positive
from streambss.engine.names import listed_sources
from streambss.errors import StreambssError

if TYPE_CHECKING:
    from streambss.io.messages import Status, Trajectory


@click.command()
@click.argument("endpoint", required=False)
@click.option("--source", "names", multiple=True, metavar="NAME", help="Only this source; may be repeated.")
@click.option("--out", type=FILE, help="Save to a .csv or .wav file.  [default: CSV on standard output]")
@click.option("--timeout", type=positive, metavar="SECONDS", help="Give up after this long with no message.")
@overwrite_option
def subscribe(
    endpoint: str | None, names: tuple[str, ...], out: Path | None, timeout: float | None, overwrite: bool
) -> None:
    """Print or save a stream, until it ends.

    ENDPOINT is by default that of `listen` and `replay`. The engine may start later.
    """
    from streambss.io import subscriber
    from streambss.io.endpoint import default_endpoint
    from streambss.io.joining import joined
    from streambss.io.outputs import CsvRows, RowWriter, SourceRows, open_rows

    check_outputs([Output(out, ROW_SUFFIXES)], overwrite=overwrite)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # close the file, as Ctrl-C does
    if endpoint is None:
        click.echo(f"subscribing to {default_endpoint()}", err=True)
    messages = subscriber.subscribe(endpoint, sources=names or None, timeout_s=timeout)
    parts = joined(_reported(messages, names), names)
    if (first := next(parts, None)) is None:
        click.echo("the stream ended with no rows", err=True)
        return
    with ExitStack() as stack:
        rows: RowWriter = SourceRows(partial(CsvRows, sys.stdout))
        if out:
            rows = stack.enter_context(open_rows(out, first.rate_hz, first.sources, moved=tell_of_new_file))
        for part in chain([first], parts):
            rows.write(part.time_s, part.values, part.sources)


def _reported(
    messages: "Iterable[Trajectory | Status]", wanted: tuple[str, ...]
) -> "Iterator[Trajectory | Status]":
    """The same messages, with verdicts, sources and losses told on standard error."""
    from streambss.io.messages import Status

    stream, verdict, last_seq = None, None, dict[str, int]()
    sources, offered = dict[str, int](), dict[str, int]()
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
            offered |= sources
            continue
        if missed := message.seq - 1 - last_seq.get(message.name, message.seq - 1):
            click.echo(
                f"missed {missed} message(s) of {message.name} before {message.time_s:.2f} s", err=True
            )
        last_seq[message.name] = message.seq
    if offered and (unknown := set(wanted) - set(offered)):
        raise StreambssError(f"the stream had no source {min(unknown)!r}; choose from {', '.join(offered)}")

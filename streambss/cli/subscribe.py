import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streambss.cli.files import ROW_SUFFIXES, Output, check_outputs
from streambss.cli.options import FILE, overwrite_option, positive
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
    from streambss.engine.names import column_names
    from streambss.io import subscriber
    from streambss.io.endpoint import default_endpoint
    from streambss.io.joining import described, joined
    from streambss.io.outputs import CsvRows, open_rows

    check_outputs([Output(out, ROW_SUFFIXES)], overwrite=overwrite)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # close the file, as Ctrl-C does
    if endpoint is None:
        click.echo(f"subscribing to {default_endpoint()}", err=True)
    offered, messages = described(subscriber.subscribe(endpoint, sources=names or None, timeout_s=timeout))
    if unknown := set(names) - set(offered):
        raise StreambssError(f"the stream has no source {min(unknown)!r}; choose from {', '.join(offered)}")
    sources = {name: size for name, size in offered.items() if name in names or not names}

    parts = joined(_reported(messages), sources)
    if (first := next(parts, None)) is None:
        click.echo("the stream ended with no rows", err=True)
        return
    with ExitStack() as stack:
        columns = column_names(sources)
        rows = (
            stack.enter_context(open_rows(out, columns, first.rate_hz))
            if out
            else CsvRows(sys.stdout, columns)
        )
        for part in chain([first], parts):
            rows.write(part.time_s, part.values)


def _reported(messages: "Iterable[Trajectory | Status]") -> "Iterator[Trajectory]":
    """The trajectories, with verdicts and losses told on standard error."""
    from streambss.io.messages import Status

    stream, verdict, last_seq = None, None, dict[str, int]()
    for message in messages:
        if (stream := stream or message.stream) != message.stream:
            raise StreambssError("the engine has restarted, and its time with it; subscribe again")
        if isinstance(message, Status):
            if message.verdict != verdict:
                click.echo(f"{message.verdict}: {message.reason}", err=True)
            verdict = message.verdict
            continue
        if missed := message.seq - 1 - last_seq.get(message.name, message.seq - 1):
            click.echo(
                f"missed {missed} message(s) of {message.name} before {message.time_s:.2f} s", err=True
            )
        last_seq[message.name] = message.seq
        yield message

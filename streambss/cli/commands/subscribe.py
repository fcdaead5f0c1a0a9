import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streambss.cli.files import ROW_SUFFIXES, Output, check_outputs, tell_of_new_file
from streambss.cli.options import FILE, SubscriberOptions, overwrite_option, subscriber_options
from streambss.core.errors import StreambssError
from streambss.io.sinks.source_paths import LETTER_NAMES

if TYPE_CHECKING:
    from streambss.io.network.messages import Status, Trajectory


@click.command()
@subscriber_options
@click.option(
    "--out",
    type=FILE,
    help="Save to a .csv, .wav or .flac file; with {name} in it, to one for each source.  "
    "[default: CSV on standard output]",
)
@click.option("--pcm", is_flag=True, help="Write one --source to standard output as 16 kHz mono s16le.")
@overwrite_option
def subscribe(subscriber: SubscriberOptions, out: Path | None, pcm: bool, overwrite: bool) -> None:
    """Print or save a stream, until it ends.

    ENDPOINT is by default that of `listen` and `replay`. The engine may start later.
    """
    from streambss.cli.subscribing import reported_stream, until_the_reader_leaves

    names = subscriber.sources
    if pcm and (out or len(names) != 1):
        raise StreambssError("--pcm writes one source to standard output; give one --source, and no --out")
    if pcm and sys.stdout.isatty():
        raise StreambssError("--pcm writes raw sound; pipe it into a program, or redirect it to a file")
    check_outputs([Output(out, ROW_SUFFIXES, names=names or LETTER_NAMES)], overwrite=overwrite)
    messages = reported_stream(subscriber)
    with until_the_reader_leaves():
        if not (_write_pcm(messages) if pcm else _write_rows(messages, names, out)):
            click.echo("the stream ended with no rows", err=True)


def _write_rows(messages: "Iterable[Trajectory | Status]", names: tuple[str, ...], out: Path | None) -> bool:
    from streambss.io.network.joining import joined
    from streambss.io.sinks.row_files import CsvRows, RowWriter, SourceRows, open_rows

    parts = joined(map(_of_one_stream, messages), names)
    if (first := next(parts, None)) is None:
        return False
    with ExitStack() as stack:
        rows: RowWriter = SourceRows(partial(CsvRows, sys.stdout))
        if out:
            rows = stack.enter_context(
                open_rows(
                    out, first.rate_hz, first.mode, moved=tell_of_new_file, replaceable=names or LETTER_NAMES
                )
            )
        for part in chain([first], parts):
            rows.write(part.time_s, part.values, part.sources)
    return True


def _of_one_stream(message: "Trajectory | Status") -> "Trajectory | Status":
    if message.restarted:
        raise StreambssError("the new stream's rows would repeat the old one's times; subscribe again")
    return message


def _write_pcm(messages: "Iterable[Trajectory | Status]") -> bool:
    from streambss.io.network.messages import Trajectory
    from streambss.io.sinks.pcm import Pcm

    pcm = None
    for message in messages:
        if isinstance(message, Trajectory):
            pcm = pcm or Pcm(message)
            sys.stdout.buffer.writelines(pcm.of(message))
            sys.stdout.buffer.flush()
    if pcm:
        sys.stdout.buffer.write(pcm.flush())
        sys.stdout.buffer.flush()
    return pcm is not None

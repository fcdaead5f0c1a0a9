from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streambss.cli.files import PAGE_SUFFIXES, Output
from streambss.cli.options import (
    FILE,
    INTERRUPTED,
    EngineOptions,
    InputOptions,
    engine_options,
    input_options,
)
from streambss.cli.word_options import TranscribeOptions, transcribe_options
from streambss.core.errors import StreambssError
from streambss.core.stopping import orderly_stop

if TYPE_CHECKING:
    import numpy as np
    from tqdm import tqdm

    from streambss.io.sources.source import Source

BLOCK_VALUES = 2**16


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@input_options
@transcribe_options
@engine_options
@click.option("--report", type=FILE, help="Draw each source on an .html page, to tell which is which.")
def separate(
    files: tuple[str, ...],
    table: InputOptions,
    words: TranscribeOptions,
    engine: EngineOptions,
    report: Path | None,
) -> None:
    """Learn from a whole recording, then separate all of it.

    FILE is sound, a table (.csv, .xlsx, .npy), an instrument's recording (.edf, .bdf, .fif, .set, WFDB), or -
    for standard input. Several sound files, one from each recorder, are lined up first.
    """
    from streambss.cli.display import progress_bar
    from streambss.cli.engine import check_files, load_model, save_model, separator_for
    from streambss.cli.recorders import open_files
    from streambss.cli.removing import WholeRemoval
    from streambss.cli.row_files import rows_for
    from streambss.cli.summary import print_summary
    from streambss.cli.transcribing import recording_transcriber
    from streambss.engine.excerpt import Excerpt
    from streambss.io.sinks.row_files import RowWriter
    from streambss.io.sources.tables.table import Table

    if engine.remove is not None and not engine.out:
        raise StreambssError("--remove gives the input back without those sources; add --out FILE for it")
    check_files(engine, files, [words.output, Output(report, PAGE_SUFFIXES)], is_whole=True)
    loaded, excerpt = load_model(engine), Excerpt()
    with ExitStack() as stack:
        source = stack.enter_context(open_files(files, table, loaded))
        separator = separator_for(source, engine, loaded, for_words=words.is_wanted)
        transcribed = recording_transcriber(words, separator, engine) if words.is_wanted else None
        removal = None if engine.remove is None else WholeRemoval(source, separator, engine, stack)

        def open_rows() -> RowWriter | None:
            out, rate_hz = None if removal else engine.out, separator.prepare(source.channels)
            return stack.enter_context(rows_for(out, source, separator, rate_hz, is_whole=True))

        # A table's time stamps are collected as it is read. A sound's mode may depend on its empty channels.
        rows = open_rows() if isinstance(source, Table) else None
        with progress_bar(source.length) as bar:
            blocks = _blocks(source, bar)
            chunks = separator.process_whole(removal.kept(blocks) if removal else blocks)

        with orderly_stop() as interrupted:  # the work is done, so finish writing it
            save_model(separator, engine)
            chunks = transcribed(chunks, interrupted) if transcribed else chunks
            if (rows := rows or open_rows()) or transcribed or report:
                for chunk in excerpt.passing(chunks) if report else chunks:
                    if rows:
                        rows.write(chunk.time_s, chunk.sigma, chunk.layout)
            if report:
                from streambss.cli.reporting import write_report  # Matplotlib is slow to import

                write_report(
                    report, ", ".join(Path(name).name for name in files), separator, excerpt.joined()
                )
            if removal:
                removal.write()
            stack.close()
    print_summary(separator, source, engine.as_json)
    if transcribed and interrupted():  # the transcript is incomplete
        raise click.exceptions.Exit(INTERRUPTED)


def _blocks(source: "Source", bar: "tqdm") -> "Iterator[np.ndarray]":
    bar.set_description_str("reading")
    for block in source.blocks(BLOCK_VALUES // source.channels):
        yield block.samples
        bar.update(len(block.samples))
    bar.set_description_str("learning")

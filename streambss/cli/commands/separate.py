from collections.abc import Iterator
from contextlib import ExitStack

import click

from streambss.cli.options import INTERRUPTED, EngineOptions, InputOptions, engine_options, input_options
from streambss.cli.word_options import TranscribeOptions, transcribe_options
from streambss.core.stopping import orderly_stop

BLOCK_VALUES = 2**16


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@input_options
@transcribe_options
@engine_options
def separate(
    files: tuple[str, ...], table: InputOptions, words: TranscribeOptions, engine: EngineOptions
) -> None:
    """Learn from a whole recording, then map all of it.

    FILE is sound, a table (.csv, .xlsx, .npy), or - for standard input. The verdict comes from
    stretches that are held out of the fit.
    """
    from streambss.cli.display import progress_bar
    from streambss.cli.engine import check_files, load_model, save_model, separator_for
    from streambss.cli.recorders import open_files
    from streambss.cli.row_files import rows_for
    from streambss.cli.summary import print_summary
    from streambss.cli.transcribing import recording_transcriber
    from streambss.io.sinks.row_files import RowWriter
    from streambss.io.sources.tables.table import Table

    check_files(engine, files, [words.output])
    loaded = load_model(engine)
    with ExitStack() as stack:
        source = stack.enter_context(open_files(files, table, loaded))
        separator = separator_for(source, engine, loaded, for_words=words.is_wanted)
        transcribed = recording_transcriber(words, separator, engine) if words.is_wanted else None

        def open_rows() -> RowWriter | None:
            rate_hz = separator.prepare(source.channels)
            return stack.enter_context(rows_for(engine.out, source, separator, rate_hz, is_whole=True))

        # A table's time stamps are collected as it is read. A sound's mode may depend on its empty channels.
        rows = open_rows() if isinstance(source, Table) else None
        with progress_bar(source.length) as bar:

            def blocks() -> Iterator:
                bar.set_description_str("reading")
                for block in source.blocks(BLOCK_VALUES // source.channels):
                    yield block.samples
                    bar.update(len(block.samples))
                bar.set_description_str("learning")

            chunks = separator.process_whole(blocks())

        with orderly_stop() as interrupted:  # the work is done, so finish writing it
            save_model(separator, engine)
            if transcribed:
                chunks = transcribed(chunks, interrupted)
            if (rows := rows or open_rows()) or transcribed:
                for chunk in chunks:
                    if rows:
                        rows.write(chunk.time_s, chunk.sigma, chunk.layout)
            stack.close()
    print_summary(separator, source, engine.as_json)
    if transcribed and interrupted():  # the transcript is incomplete
        raise click.exceptions.Exit(INTERRUPTED)

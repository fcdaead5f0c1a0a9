from collections.abc import Iterator

import click

from streambss.cli.options import EngineOptions, engine_options
from streambss.runtime.stopping import orderly_stop

BLOCK_SAMPLES = 2**16


@click.command()
@click.argument("file")
@engine_options
def separate(file: str, engine: EngineOptions) -> None:
    """Learn from a whole recording, then map all of it.

    FILE is an audio file, or - for standard input. The verdict comes from stretches that are held
    out of the fit.
    """
    from streambss.cli.display import progress_bar
    from streambss.cli.engine import check_files, load_model, print_summary, save_model, separator_for
    from streambss.engine.names import column_names
    from streambss.io.audio_file import open_audio
    from streambss.io.outputs import open_rows

    check_files(engine, file)
    with open_audio(file) as audio, progress_bar(audio.length) as bar:
        separator = separator_for(audio, engine, load_model(engine))
        row_rate_hz = separator.prepare(audio.channels)

        def blocks() -> Iterator:
            bar.set_description_str("reading")
            for block in audio.blocks(BLOCK_SAMPLES):
                yield block.samples
                bar.update(len(block.samples))
            bar.set_description_str("learning")

        chunks = separator.process_whole(blocks())

    with orderly_stop():  # the work is done, so finish writing it
        if engine.out:
            with open_rows(engine.out, column_names(separator.dimensions), row_rate_hz) as rows:
                for chunk in chunks:
                    rows.write(chunk.time_s, chunk.sigma)
        save_model(separator, engine)
    print_summary(separator, engine.as_json)

import click

from streambss.cli.options import (
    INTERRUPTED,
    EngineOptions,
    InputOptions,
    PublishOptions,
    engine_options,
    input_options,
    publish_options,
    speed_option,
)
from streambss.cli.word_options import TranscribeOptions, transcribe_options


@click.command()
@click.argument("file")
@speed_option
@input_options
@transcribe_options
@publish_options
@engine_options
def replay(
    file: str,
    speed: float,
    table: InputOptions,
    words: TranscribeOptions,
    publish: PublishOptions,
    engine: EngineOptions,
) -> None:
    """Stream a recording to ZeroMQ, as if it were live.

    FILE is sound, a table (.csv, .xlsx, .npy), an instrument's recording (.edf, .bdf, .fif, .set, WFDB), or -
    for standard input. With --wait-for, the replay slows to its subscribers and they lose nothing.
    """
    from streambss.cli.engine import check_files, load_model, separator_for
    from streambss.cli.inputs import open_file
    from streambss.cli.streaming import stream
    from streambss.runtime.pacing import FASTEST_LIVE, paced

    check_files(engine, [file], [words.output])
    loaded = load_model(engine)
    with open_file(file, table, loaded, is_whole=False) as source:
        separator = separator_for(source, engine, loaded, for_words=words.is_wanted)
        blocks, live, lossless = (
            paced(source, speed),
            speed <= FASTEST_LIVE,
            publish.wait_for > 0 or words.is_wanted,
        )
        if stream(source, blocks, separator, engine, publish, live=live, lossless=lossless, words=words):
            raise click.exceptions.Exit(INTERRUPTED)

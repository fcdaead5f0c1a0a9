from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import click

from streambss.cli.files import SOUND_SUFFIXES, Output
from streambss.cli.options import (
    FILE,
    EngineOptions,
    InputOptions,
    MicrophoneOptions,
    PublishOptions,
    engine_options,
    input_options,
    microphone_options,
    publish_options,
    server_key_option,
)
from streambss.cli.word_options import TranscribeOptions, transcribe_options


@click.command()
@microphone_options
@click.option(
    "--from",
    "origin",
    metavar="ENDPOINT",
    help="Take samples from ZeroMQ, lsl:NAME, or - for standard input.",
)
@server_key_option
@input_options
@click.option("--record", type=FILE, help="Also save the samples, to a .wav or .flac file.")
@transcribe_options
@publish_options
@engine_options
def listen(
    microphone: MicrophoneOptions,
    origin: str | None,
    server_key: Path | None,
    table: InputOptions,
    record: Path | None,
    words: TranscribeOptions,
    publish: PublishOptions,
    engine: EngineOptions,
) -> None:
    """Separate a microphone, or samples from another program, live, to ZeroMQ."""
    from streambss.cli.engine import check_files, load_model, separator_for
    from streambss.cli.live_inputs import open_live_input
    from streambss.cli.streaming import stream
    from streambss.io.sources.source import STANDARD_INPUT
    from streambss.runtime.pacing import live_blocks

    key = publish.key if server_key else None
    if server_key and not publish.allowed:  # then --key is only for the way in
        publish = replace(publish, key=None)
    outputs = [Output(record, SOUND_SUFFIXES), words.output]
    check_files(engine, [origin if origin == STANDARD_INPUT else None], outputs)
    loaded = load_model(engine)
    with ExitStack() as stack:
        source = stack.enter_context(open_live_input(origin, microphone, table, loaded, key, server_key))
        separator = separator_for(source, engine, loaded, for_words=words.is_wanted)
        blocks = stack.enter_context(closing(live_blocks(source, microphone.seconds)))
        stream(source, blocks, separator, engine, publish, live=True, record=record, words=words)

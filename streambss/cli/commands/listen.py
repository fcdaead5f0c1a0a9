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
    transcribe_option,
)
from streambss.core.errors import StreambssError


@click.command()
@microphone_options
@click.option(
    "--from", "origin", metavar="ENDPOINT", help="Take samples from ZeroMQ, or - for standard input."
)
@server_key_option
@input_options
@click.option("--record", type=FILE, help="Also save the samples, to a .wav or .flac file.")
@transcribe_option
@publish_options
@engine_options
def listen(
    microphone: MicrophoneOptions,
    origin: str | None,
    server_key: Path | None,
    table: InputOptions,
    record: Path | None,
    transcribe: bool,
    publish: PublishOptions,
    engine: EngineOptions,
) -> None:
    """Separate a microphone, or samples from another program, live, to ZeroMQ."""
    from streambss.cli.engine import check_files, load_model, separator_for
    from streambss.cli.inputs import chosen_numbers, open_file, open_microphone
    from streambss.cli.streaming import stream
    from streambss.io.network.receiver import receiving
    from streambss.io.sources.chosen_channels import with_channels, with_named_channels
    from streambss.io.sources.source import STANDARD_INPUT, Source
    from streambss.runtime.pacing import live_blocks

    key = publish.key if server_key else None
    if server_key and not publish.allowed:  # then --key is only for the way in
        publish = replace(publish, key=None)
    check_files(engine, origin if origin == STANDARD_INPUT else None, [Output(record, SOUND_SUFFIXES)])
    loaded = load_model(engine)
    if origin and microphone.device:
        raise StreambssError("--device is for a microphone; drop it, or --from")
    with ExitStack() as stack:
        source: Source
        if origin is None:
            source = open_microphone(microphone, table, loaded)
        elif origin == STANDARD_INPUT:
            click.echo("waiting for the first samples on standard input", err=True)
            source = stack.enter_context(open_file(origin, table, loaded, is_whole=False, is_live=True))
        elif replace(table, columns=None) != InputOptions():
            raise StreambssError("the sender sets the rate and the channels; give those options to it")
        else:
            numbers = chosen_numbers(table, loaded)
            click.echo(f"waiting for samples from {origin}", err=True)
            source = with_channels(stack.enter_context(receiving(origin, key, server_key)), numbers)
            source = with_named_channels(source, loaded.channel_names) if loaded and not numbers else source
        separator = separator_for(source, engine, loaded, for_words=transcribe)
        blocks = stack.enter_context(closing(live_blocks(source, microphone.seconds)))
        stream(source, blocks, separator, engine, publish, live=True, record=record, transcribe=transcribe)

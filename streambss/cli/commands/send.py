from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing

import click

from streambss.cli.options import (
    INTERRUPTED,
    InputOptions,
    MicrophoneOptions,
    PublishOptions,
    input_options,
    microphone_options,
    publish_options,
    speed_option,
)
from streambss.core.errors import StreambssError
from streambss.io.sources.source import Block


@click.command()
@click.argument("file", required=False)
@microphone_options
@input_options
@speed_option
@publish_options
def send(
    file: str | None,
    microphone: MicrophoneOptions,
    table: InputOptions,
    speed: float,
    publish: PublishOptions,
) -> None:
    """Publish raw samples, for `streambss listen --from` to separate elsewhere.

    They come from the microphone, or from FILE: sound, a table, or - for standard input.
    """
    from streambss.cli.inputs import open_file, open_microphone
    from streambss.cli.publishing import open_publisher
    from streambss.core.stopping import orderly_stop
    from streambss.runtime.pacing import live_blocks, paced

    if publish.endpoint is None:
        raise StreambssError("give the endpoint to send on, such as --publish tcp://127.0.0.1:5571")
    with ExitStack() as stack:
        source = (
            stack.enter_context(open_file(file, table, None, is_whole=False))
            if file
            else open_microphone(microphone, table, None)
        )
        stopping, lossless = stack.enter_context(orderly_stop()), bool(file and publish.wait_for)
        publisher = stack.enter_context(open_publisher(publish, lossless, stopping))
        click.echo(
            f"sending {source.channels} channel(s) at {source.rate_hz:g} Hz on {publisher.endpoint}", err=True
        )
        publisher.wait_for(publish.wait_for)
        seconds = microphone.seconds
        blocks = paced(source, speed, seconds) if file else live_blocks(source, seconds)
        publisher.send_samples(source, _with_faults_told(stack.enter_context(closing(blocks))))
    for note in source.notes:
        click.echo(f"{file}: {note}", err=True)
    if file and stopping():
        raise click.exceptions.Exit(INTERRUPTED)


def _with_faults_told(blocks: Iterable[Block]) -> Iterator[Block]:
    fault = None
    for block in blocks:
        if block.fault != fault:
            click.echo((fault := block.fault) or "the input is back", err=True)
        yield block

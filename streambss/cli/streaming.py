"""What `listen` and `replay` have in common."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import click

from streambss.cli.display import StatusLine
from streambss.cli.engine import save_model
from streambss.cli.options import EngineOptions, PublishOptions
from streambss.cli.row_files import rows_for
from streambss.cli.summary import print_summary
from streambss.engine.separator import Separator
from streambss.io.endpoint import default_endpoint
from streambss.io.outputs import open_recording
from streambss.io.publisher import publishing
from streambss.io.source import Block, Source
from streambss.runtime.pump import Pump
from streambss.runtime.stopping import orderly_stop
from streambss.runtime.worker import Worker


def stream(
    source: Source,
    blocks: Iterable[Block],
    separator: Separator,
    engine: EngineOptions,
    publish: PublishOptions,
    *,
    live: bool,
    lossless: bool = False,
    record: Path | None = None,
) -> bool:
    """Run to the end of the input and print the summary. Returns whether it was stopped early."""
    endpoint = publish.endpoint or default_endpoint()
    with orderly_stop() as stopping, ExitStack() as stack:
        pump = Pump(separator, separator.prepare(source.channels), stopping=stopping)
        pump.publisher = stack.enter_context(
            publishing(endpoint, lossless=lossless, unencrypted=publish.unencrypted, stopping=stopping)
        )
        if live:
            separator.executor = stack.enter_context(Worker())
        waiting = f"; waiting for {publish.wait_for} subscriber(s)" if publish.wait_for else ""
        click.echo(f"publishing on {pump.publisher.endpoint}{waiting}", err=True)
        pump.publisher.wait_for(publish.wait_for)
        if stopping():
            raise click.Abort

        pump.rows = stack.enter_context(rows_for(engine.out, source, separator))
        if record:
            pump.recording = stack.enter_context(open_recording(record, source))
        pump.watch = stack.enter_context(StatusLine(separator, source.length)).show
        try:
            pump.run(blocks)
        finally:
            if separator.samples_seen:  # what was learnt outlives a failed device or a damaged file
                save_model(separator, engine)
    print_summary(separator, source, engine.as_json)
    return stopping()

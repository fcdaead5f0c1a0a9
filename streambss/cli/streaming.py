"""What `listen` and `replay` have in common."""

from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from multiprocessing.process import BaseProcess
from pathlib import Path

import click

from streambss.cli.cleaned_files import open_cleaned
from streambss.cli.display import StatusLine
from streambss.cli.engine import save_model
from streambss.cli.inputs import labels_of
from streambss.cli.options import EngineOptions, PublishOptions
from streambss.cli.publishing import open_publisher
from streambss.cli.removing import cleaner_for, tell_of_removal
from streambss.cli.row_files import rows_for
from streambss.cli.summary import print_summary
from streambss.cli.transcribing import recogniser_process
from streambss.cli.word_options import TranscribeOptions
from streambss.core.errors import StreambssError
from streambss.core.stopping import orderly_stop
from streambss.engine.separator import Separator
from streambss.io.sinks.sound_file import open_sound
from streambss.io.sources.source import Block, Source
from streambss.runtime.checkpoints import Checkpoints
from streambss.runtime.pipeline import Pipeline
from streambss.runtime.worker import Worker

LAST_WORDS_S = 20.0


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
    words: TranscribeOptions,
) -> bool:
    """Run to the end of the input and print the summary. Returns whether it was stopped early."""
    recogniser: BaseProcess | None = None
    cleaner = None if engine.remove is None else cleaner_for(source, separator, engine)
    with orderly_stop() as interrupted, ExitStack() as stack:

        def stopping() -> bool:
            return interrupted() or (recogniser is not None and not recogniser.is_alive())

        publisher = stack.enter_context(open_publisher(publish, lossless, stopping))
        pipeline = Pipeline(
            separator,
            separator.prepare(source.channels),
            publisher,
            cleaner=cleaner,
            stopping=stopping,
            channel_labels=labels_of(source),
        )
        if words.is_wanted:
            recogniser = stack.enter_context(
                recogniser_process(words, separator.mode, engine, publish, publisher.endpoint, interrupted)
            )
        if live:
            separator.executor = stack.enter_context(Worker())
        waiting = f"; waiting for {publish.wait_for} subscriber(s)" if publish.wait_for else ""
        click.echo(f"publishing on {publisher.endpoint}{waiting}", err=True)
        publisher.wait_for(publish.wait_for + words.is_wanted)
        if stopping():
            raise click.Abort

        if cleaner and engine.out:
            # A table is written in its own rows, not the engine's even ones, so the file has its own cleaner.
            cleaned = open_cleaned(engine.out, source, separator.cleaner(cleaner.remove), is_whole=False)
            pipeline.write_cleaned = stack.enter_context(cleaned)
        else:
            pipeline.rows = stack.enter_context(rows_for(engine.out, source, separator, pipeline.row_rate_hz))
        if record:
            pipeline.recording = stack.enter_context(open_sound(record, source.channels, source.rate_hz))
        pipeline.watch = stack.enter_context(StatusLine(separator, source.length)).show
        try:
            with (
                Checkpoints(separator, engine.save_model)
                if engine.save_model
                else nullcontext() as checkpoints
            ):
                pipeline.checkpoints = checkpoints
                pipeline.run(blocks)
        finally:
            if separator.samples_seen:  # what was learnt outlives a failed device or a damaged file
                save_model(separator, engine)
        if recogniser:  # one that has lost messages may never hear of the end
            recogniser.join(None if lossless and not interrupted() else LAST_WORDS_S)
            if recogniser.is_alive():
                click.echo("the recogniser had not caught up, so the last words are missing", err=True)
        words_failed = recogniser is not None and recogniser.exitcode == 1
        recogniser = None  # so that its exit does not cut short the wait for other subscribers
    if words_failed:
        raise StreambssError("the recogniser failed, as it says above")
    if cleaner:
        tell_of_removal(cleaner, source)
    print_summary(separator, source, engine.as_json)
    return interrupted()

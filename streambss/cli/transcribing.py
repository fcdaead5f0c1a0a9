"""From the options for transcription to printed and saved words: of a stream, or of a whole recording."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streambss.cli.options import EngineOptions, PublishOptions
from streambss.cli.subscribing import until_the_reader_leaves
from streambss.cli.word_options import DEFAULT_WHISPER, WordOptions
from streambss.core.children import SPAWNING, child_process, lower_priority
from streambss.core.errors import StreambssError
from streambss.engine.chunk import Chunk
from streambss.io.network.joining import joined
from streambss.io.network.messages import Status, Trajectory
from streambss.io.network.subscriber import subscribe
from streambss.io.sinks.pcm import require_sound
from streambss.io.words.sphinx import sphinx_recogniser
from streambss.io.words.transcriber import Phrase, Recogniser, TimeOrder, Transcriber
from streambss.io.words.transcript import Transcript, open_transcript
from streambss.io.words.whisper import whisper_recogniser

if TYPE_CHECKING:
    from streambss.engine.separator import Separator


def load_recogniser(words: WordOptions) -> Recogniser:
    if words.recogniser == "whisper" or (words.whisper_model and not words.recogniser):
        return whisper_recogniser(words.whisper_model or DEFAULT_WHISPER, words.language)
    if words.whisper_model:
        raise StreambssError("--whisper-model is not for PocketSphinx; drop it, or give --recogniser whisper")
    if words.language not in (None, "en"):
        raise StreambssError(f"PocketSphinx has only English; for {words.language}, add --recogniser whisper")
    return sphinx_recogniser()


def transcribe_stream(
    messages: Iterable[Trajectory | Status], recogniser: Recogniser, path: Path | None, prints: bool = True
) -> None:
    """Report each phrase as its talker pauses. An old file is replaced only once sound has come."""
    with until_the_reader_leaves(), ExitStack() as stack:
        transcript = None
        for _, of_one_engine in groupby(messages, lambda message: message.stream):
            transcriber = None
            for part in joined(of_one_engine):
                if not transcriber:
                    require_sound(part.mode)
                    transcriber = Transcriber(recogniser, part.rate_hz)
                    if path:
                        transcript = transcript or stack.enter_context(open_transcript(path))
                        transcript.restart()
                _report(transcriber.hear(part.time_s, part.values, part.sources), transcript, prints)
            if transcriber:
                _report(transcriber.finish(), transcript, prints)


@contextmanager
def recogniser_process(
    words: WordOptions,
    mode: str,
    engine: EngineOptions,
    publish: PublishOptions,
    endpoint: str,
    interrupted: Callable[[], bool],
) -> Iterator[BaseProcess]:
    """Transcribe an engine's stream in a child process. Entering waits until its recogniser has loaded."""
    if publish.allowed:
        raise StreambssError(
            "--transcribe has no key to an encrypted stream; run `streambss transcribe` with one"
        )
    _check(words, mode, engine)
    outlet, inlet = SPAWNING.Pipe(duplex=False)
    with (
        outlet,
        inlet,
        child_process(_transcribe_beside, endpoint, words, not engine.as_json, inlet) as child,
    ):
        while not outlet.poll(0.1):
            if interrupted():
                raise click.Abort
            if not (child.is_alive() or outlet.poll()):
                raise StreambssError("the recogniser ended while it was loading; check that there is memory")
        if refusal := outlet.recv():
            raise StreambssError(refusal)
        yield child


def recording_transcriber(
    words: WordOptions, separator: "Separator", engine: EngineOptions
) -> Callable[[Iterable[Chunk], Callable[[], bool]], Iterator[Chunk]]:
    """Load the recogniser now. The result passes chunks on, and reports their phrases in time order."""
    _check(words, separator.mode, engine)
    transcriber, order = Transcriber(load_recogniser(words), separator.settings.rate_hz), TimeOrder()

    def transcribed(chunks: Iterable[Chunk], interrupted: Callable[[], bool]) -> Iterator[Chunk]:
        with ExitStack() as stack:
            transcript = stack.enter_context(open_transcript(words.transcript)) if words.transcript else None

            def report(phrases: Iterable[Phrase], until_s: float) -> None:
                for phrase in order.release(phrases, until_s):
                    with until_the_reader_leaves():  # the files are still wanted
                        _report([phrase], transcript, not engine.as_json)

            for chunk in chunks:
                if len(chunk.time_s) and not interrupted():
                    report(transcriber.hear(chunk.time_s, chunk.sigma, chunk.names), chunk.time_s[-1])
                yield chunk
            report(transcriber.finish(), math.inf)

    return transcribed


def _check(words: WordOptions, mode: str, engine: EngineOptions) -> None:
    if engine.as_json and not words.transcript:
        raise StreambssError(
            "--transcribe and --json both print on standard output; drop one, or add --transcript FILE"
        )
    require_sound(mode)


def _transcribe_beside(endpoint: str, words: WordOptions, prints: bool, parent: Connection) -> None:
    """The engine reports on the stream itself. It is sent why the recogniser cannot load, or None."""
    try:
        recogniser = load_recogniser(words)
    except StreambssError as error:
        parent.send(str(error))
        return
    parent.send(None)
    lower_priority()
    try:
        transcribe_stream(subscribe(endpoint), recogniser, words.transcript, prints)
    except (StreambssError, OSError) as error:
        sys.exit(f"streambss: {error}")


def _report(phrases: Iterable[Phrase], transcript: Transcript | None, prints: bool) -> None:
    for phrase in phrases:
        if transcript:
            transcript.add(phrase)
        if prints:
            click.echo(f"{phrase.start_s:.1f}\t{phrase.source}\t{phrase.words}")

"""Save phrases as text, JSON lines or WebVTT. Each is written at once, so that it outlives a kill."""

import html
import json
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streambss.core.files import output_file
from streambss.io.words.transcriber import REORDERING_S, Phrase


@contextmanager
def open_transcript(path: Path) -> Iterator["Transcript"]:
    with output_file(path, is_atomic=False) as place, place.open("wb") as file:
        yield Transcript(file, path.suffix.lower())


class Transcript:
    def __init__(self, file: BinaryIO, suffix: str) -> None:
        self._file, self._is_vtt = file, suffix == ".vtt"
        self._entry = {".txt": _text_line, ".jsonl": _json_line, ".vtt": _cue}[suffix]
        self._recent: list[Phrase] = []  # the last cues, in the file's order
        self._offset_s = self._end_s = 0.0
        if self._is_vtt:
            self._write("WEBVTT\n\n")

    def restart(self) -> None:
        """The stream's times begin again from zero, but the file's go on from its last phrase."""
        self._offset_s = self._end_s

    def add(self, phrase: Phrase) -> None:
        phrase = phrase._replace(start_s=self._offset_s + phrase.start_s, end_s=self._offset_s + phrase.end_s)
        self._end_s = max(self._end_s, phrase.end_s)
        later = ""
        if self._is_vtt:
            # Cues must be in order of their starts, but live phrases come as they end. To hold one back would
            # lose it to a kill, so the cues that start later are written again after it.
            self._recent = [cue for cue in self._recent if cue.start_s > phrase.start_s - REORDERING_S]
            place = bisect(self._recent, phrase)
            if later := "".join(map(_cue, self._recent[place:])):
                self._file.seek(-len(later.encode()), 1)
            self._recent.insert(place, phrase)
        self._write(self._entry(phrase) + later)

    def _write(self, text: str) -> None:
        self._file.write(text.encode())
        self._file.flush()


def _text_line(phrase: Phrase) -> str:
    return f"[{_clock(phrase.start_s)} - {_clock(phrase.end_s)}] {phrase.source}: {phrase.words}\n"


def _json_line(phrase: Phrase) -> str:
    times = {"start_s": round(phrase.start_s, 3), "end_s": round(phrase.end_s, 3)}
    return json.dumps(phrase._asdict() | times, ensure_ascii=False) + "\n"


def _cue(phrase: Phrase) -> str:
    source, words = (html.escape(" ".join(text.split()), quote=False) for text in phrase[2:])
    return f"{_clock(phrase.start_s)} --> {_clock(phrase.end_s)}\n<v {source}>{words}</v>\n\n"


def _clock(time_s: float) -> str:
    seconds, milliseconds = divmod(round(1000 * time_s), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"

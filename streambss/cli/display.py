"""The status line and progress bar, on standard error. A log file gets only what changes."""

import sys
from typing import Self

from tqdm import tqdm

from streambss.engine.names import listed_sources
from streambss.engine.separator import Separator
from streambss.engine.wording import listed_left_out
from streambss.runtime.pipeline import Reading


def progress_bar(length: int | None) -> tqdm:
    """Counted in samples, and shown only on a terminal."""
    layout = "{desc} {percentage:3.0f}%|{bar}|{remaining}" if length else "{desc} [{elapsed}]"
    return tqdm(total=length, bar_format=layout, disable=None, leave=False, dynamic_ncols=True)


class StatusLine:
    def __init__(self, separator: Separator, length: int | None) -> None:
        self._separator, self._verdict, self._names = separator, separator.verdict, separator.names
        self._bar = progress_bar(length)
        self._fault: str | None = None
        self._left_out = ""
        self._profiles = dict.fromkeys(separator.calibrations, "learning")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def show(self, reading: Reading) -> None:
        separator = self._separator
        now_s = separator.samples_seen / separator.settings.rate_hz
        if separator.names != self._names:
            self._names = separator.names
            self._bar.write(f"{now_s:.0f} s: sources: {listed_sources(separator.dimensions)}", sys.stderr)
        if separator.verdict != self._verdict:
            self._verdict = separator.verdict
            self._bar.write(f"{now_s:.0f} s: {separator.verdict}: {separator.reason}", sys.stderr)
        if reading.fault != self._fault:
            self._fault = reading.fault
            self._bar.write(f"{now_s:.0f} s: {reading.fault or 'the input is back'}", sys.stderr)
        if (left_out := listed_left_out(reading.left_out)) != self._left_out:
            self._left_out = left_out
            self._bar.write(f"{now_s:.0f} s: channels left out: {left_out or 'none'}", sys.stderr)
        for name, (status, reason, _) in separator.calibrations.items():
            if status != self._profiles[name]:
                self._profiles[name] = status
                self._bar.write(f"{now_s:.0f} s: {name} is {status}: {reason}", sys.stderr)
        self._bar.n = separator.samples_seen
        self._bar.set_description_str(
            f"{reading.level_db:3.0f} dB | {separator.verdict} | learnt {separator.learnt_s:.0f} s | "
            f"delay {1000 * reading.delay_s:.1f} ms | drops {separator.skipped_samples}"
        )

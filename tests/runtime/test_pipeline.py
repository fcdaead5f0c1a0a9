"""A paced stream with a real rebuild process, on a clock that does not wait."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from streambss import Separator
from streambss.io.sinks.row_files import open_rows
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import TableOptions
from streambss.runtime.pacing import Clock, paced
from streambss.runtime.pipeline import Pipeline
from streambss.runtime.worker import Worker
from streambss.synth.score import rank_score
from support import read_csv, scene


@pytest.mark.long
def test_a_paced_replay_rebuilds_in_the_background_and_misses_no_row(tmp_path, voices_wav):
    separator, statuses, began = Separator(rate_hz=16_000), [], time.perf_counter()
    slept_s = 0.0

    def sleep(seconds):
        """A rebuild may run beside the stream for up to two seconds of this clock."""
        nonlocal slept_s
        if (slept_s + seconds) // 2 > slept_s // 2:
            separator.catch_up()
        slept_s += seconds

    clock = Clock(lambda: began + slept_s, sleep)
    publisher = SimpleNamespace(send_status=statuses.append, send_rows=lambda *_: None)
    with (
        open_input(str(voices_wav), TableOptions()) as source,
        open_rows(tmp_path / "out.csv", 100, "sensors") as rows,
        Worker() as separator.executor,
    ):
        Pipeline(separator, 100, publisher, rows, clock=clock).run(paced(source, 1, clock=clock))
    time_s, sigma = read_csv(tmp_path / "out.csv")
    assert (separator.models_adopted > 1, slept_s) == (True, pytest.approx(60))
    np.testing.assert_allclose(np.diff(time_s), 0.01, atol=1e-5)
    assert rank_score(sigma[-1500:], scene("voices", 60).truth(time_s[-1500:])) > 0.98
    assert 55 < len(statuses) < 70  # about one a second

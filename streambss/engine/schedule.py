"""When a method's rebuilds fall due, and where they run.

They fall due at fixed sample counts, so the result does not depend on how the stream is cut into blocks.
"""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Self

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.contract import Cadence, Method
from streambss.core.threads import single_threaded

log = logging.getLogger("streambss")


class Schedule:
    def __init__(self, method: Method, samples_seen: int = 0) -> None:
        self._method, self._drift_check = method, method.drift_check
        self.samples_seen = samples_seen  # by this method, in this stream
        self._due_at = next_rebuild(method.cadence, samples_seen)
        self.is_due = False
        self._running: tuple[Future[object], Callable[[object], None]] | None = None  # and who adopts it

    def samples_until_check(self) -> int:
        """The most samples that the method may take before `advance` must be called."""
        until_due = self._due_at - self.samples_seen
        if check := self._drift_check:
            return min(until_due, check.interval_samples - self.samples_seen % check.interval_samples)
        return until_due

    def advance(self, samples: int, frozen: bool) -> None:
        self.samples_seen += samples
        if (check := self._drift_check) and not self.samples_seen % check.interval_samples:
            self.is_due |= check.needs_rebuild(frozen)
            # The cadence may have quickened.
            self._due_at = min(self._due_at, next_rebuild(self._method.cadence, self.samples_seen))
        if self.samples_seen == self._due_at:
            self.is_due, self._due_at = True, next_rebuild(self._method.cadence, self.samples_seen)

    def rebuild_here(self, frozen: bool) -> None:
        self.is_due, rebuild = False, self._method.rebuild(frozen)
        _adopt(partial(run_job, rebuild.job), rebuild.adopt)

    def tend(self, executor: Executor | None, frozen: bool, wait: bool = False) -> bool:
        """Adopt a finished rebuild, and submit one that is due. Returns whether any was adopted.

        With `wait`, it goes on until none is running or due.
        """
        has_adopted = False
        while True:
            if self._running and (wait or self._running[0].done()):
                (future, adopt), self._running, has_adopted = self._running, None, True
                _adopt(future.result, adopt)
            if executor and self.is_due and not self._running:
                self.is_due, rebuild = False, self._method.rebuild(frozen)
                self._running = executor.submit(run_job, rebuild.job), rebuild.adopt
            if not (wait and self._running):
                return has_adopted

    def to_arrays(self) -> Arrays:
        return {"samples_seen": self.samples_seen, "due_at": self._due_at}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, method: Method) -> Self:
        schedule = cls(method, saved.integer("samples_seen", least=0))
        schedule._due_at = saved.integer("due_at", least=schedule.samples_seen + 1)
        return schedule


def next_rebuild(cadence: Cadence, samples_seen: int) -> int:
    seen = samples_seen / cadence.unit_samples
    wait = min(max(cadence.growth * seen, cadence.shortest_wait), cadence.longest_wait)
    return math.ceil(max(cadence.first, seen + wait) * cadence.unit_samples)


def run_job(job: Callable[[], object]) -> object:
    with single_threaded():
        return job()


def _adopt(outcome_of: Callable[[], object], adopt: Callable[[object], None]) -> None:
    try:
        outcome = outcome_of()
    except Exception as error:
        log.warning("a rebuild failed, so the last model stays in use: %r", error)
    else:
        adopt(outcome)

"""How far a publisher's subscribers are behind, which ZeroMQ does not say."""

import logging
import sys
import time
from collections.abc import Callable
from typing import cast

import zmq

TRACKED = 97  # one message in this many is tracked; a prime, so that every source is sampled
STALLED_S = 30.0  # stop waiting for a subscriber that reads nothing for this long
BRIEF_S = 1.0  # a shorter wait is neither announced nor cut short by Ctrl-C
POLL_S, QUIET_POLLS = 0.02, 3

log = logging.getLogger("streambss")


class Backlogs:
    def __init__(self) -> None:
        self.connections: set[int] = set()  # the subscribers' file descriptors
        self._trackers: list[zmq.MessageTracker] = []
        self._messages = 0

    def tracked(self, payload: bytes, is_last: bool) -> bytes | zmq.Frame:
        """The payload, sometimes wrapped in a frame whose tracker shows when it has left ZeroMQ's queues."""
        self._messages += 1
        if self._messages % TRACKED and not is_last:
            return payload
        frame = zmq.Frame(payload, track=True, copy=False)
        self._trackers = [own for own in self._trackers if not own.done]
        self._trackers.append(cast(zmq.MessageTracker, frame.tracker))
        return frame

    @property
    def queued(self) -> int:
        """About how many messages ZeroMQ still holds for any subscriber."""
        return TRACKED * sum(not tracker.done for tracker in self._trackers)

    def wait(self, stopping: Callable[[], bool], ignores_stalls: bool) -> bool:
        """Wait until the subscribers have read everything, and return whether they did.

        The wait ends early on `stopping` or, unless `ignores_stalls`, after `STALLED_S` without progress.
        """
        began = changed = time.monotonic()
        left, quiet, has_warned = (0, 0), 0, False
        while self.connections and quiet < QUIET_POLLS:
            # When an ipc peer closes, libzmq discards what a busy subscriber has left in the kernel.
            before, left = left, (self.queued, sum(map(_unread_bytes, self.connections)))
            now, quiet = time.monotonic(), 0 if any(left) else quiet + 1
            changed = changed if left == before else now
            if now - changed > STALLED_S and not ignores_stalls:
                log.warning("a subscriber has taken nothing for %g s, so it misses the end", STALLED_S)
                return False
            if now - began > BRIEF_S and stopping():
                return False
            if now - began > BRIEF_S and not has_warned:
                log.warning("waiting for a subscriber that is behind; Ctrl-C gives it up")
                has_warned = True
            time.sleep(POLL_S)
        return True


def _unread_bytes(connection: int) -> int:
    try:
        from fcntl import ioctl
        from termios import TIOCOUTQ

        return int.from_bytes(ioctl(connection, TIOCOUTQ, bytes(4)), sys.byteorder)
    except (OSError, ImportError):  # the subscriber has gone, or the system cannot tell
        return 0

"""Samples from a Lab Streaming Layer outlet, through pylsl, as the messages that `Receiver` takes."""

import logging
import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.extras import optional_module
from streambss.engine.samples import at_full_scale
from streambss.io.network.messages import Samples
from streambss.io.network.receiver import Receiver

LSL_PREFIX = "lsl:"
CONFIG_FILES = ("lsl_api.cfg", "~/lsl_api/lsl_api.cfg", "/etc/lsl_api/lsl_api.cfg")  # where liblsl looks
QUIET = "[log]\nlevel = -3\n"
SEARCH_S = 1.0  # long enough for every outlet to answer, and short enough not to hold up Ctrl-C
CONNECT_S = 3.0
PULL_S = 0.02
SEARCH_AGAIN_S = 5.0  # after this much silence, check whether another outlet has replaced this one
BUFFER_S, BUFFER_VALUES = 30, 2**24  # liblsl drops the oldest samples beyond the lesser of these
EXACT_S = 1e-6  # stamps that are this close to the nominal rate were computed, and not read from a clock

log = logging.getLogger("streambss")

Run = tuple[np.ndarray, np.ndarray]  # evenly spaced stamps, and their samples


class StreamForm(NamedTuple):
    rate_hz: float
    channels: int
    labels: tuple[str, ...]  # empty unless every channel has one
    is_audio: bool


@contextmanager
def lsl_stream(name: str) -> Iterator[Receiver]:
    """Waits for the first samples of the stream with that name, or that source id."""
    if not name:
        raise StreambssError(f"give the stream's name, as in --from {LSL_PREFIX}NAME")
    with closing(_arrivals(_load_pylsl(), name)) as arrivals:
        yield Receiver(arrivals, EXACT_S)


def even_runs(pulls: Iterable[Run], rate_hz: float) -> Iterator[list[Run]]:
    """Split the pulled samples into the outlet's pushed chunks, each stamped by one reading of its clock.

    liblsl computes the stamps within a pushed chunk from the nominal rate. A pull may end within a chunk, so
    its last run is held back until the next pull.
    """
    held: list[Run] = []
    for pull in pulls:
        stamps, samples = map(np.concatenate, zip(*held, pull, strict=True))
        cuts = np.flatnonzero(np.abs(np.diff(stamps) - 1 / rate_hz) > EXACT_S) + 1
        runs = list(zip(np.split(stamps, cuts), np.split(samples, cuts), strict=True)) if len(stamps) else []
        held = [runs.pop()] if len(runs) > len(held) else []
        yield runs
    yield held


def _load_pylsl() -> ModuleType:
    """liblsl reads only one configuration, so its log is turned off only if the user has none."""
    try:
        pylsl = optional_module("pylsl", f"--from {LSL_PREFIX}NAME")
    except RuntimeError as error:
        raise StreambssError("pylsl cannot load liblsl; install that, or name it in PYLSL_LIB") from error
    if "LSLAPICFG" not in os.environ and not any(Path(file).expanduser().is_file() for file in CONFIG_FILES):
        pylsl.set_config_content(QUIET)
    return pylsl


def _arrivals(pylsl: ModuleType, name: str) -> Generator[list[Samples], None, None]:
    """The samples of whichever outlet has this name. liblsl itself reconnects only to the same source id."""
    first, numbers, others = None, count(), set[str]()
    while True:
        yield []
        visible = pylsl.resolve_streams(SEARCH_S)
        if not (found := _called(name, visible)):
            if first is None and not others >= (names := {info.name() for info in visible}):
                log.warning("no stream is called %r yet; there is %s", name, str(sorted(names))[1:-1])
                others = names
            continue
        info = _only_measurement(pylsl, name, found)
        buffer_s = np.clip(BUFFER_VALUES / info.nominal_srate() / info.channel_count(), 1, BUFFER_S)
        inlet = pylsl.StreamInlet(info, max_buflen=int(buffer_s), recover=False)
        try:
            form = _form(inlet.info(CONNECT_S))
        except pylsl.util.TimeoutError:
            log.warning("%r on %r does not answer; check that host's firewall", name, info.hostname())
            continue
        except pylsl.util.LostError:
            continue
        if form != (first := first or form):
            raise StreambssError(
                f"the stream {name!r} came back with another rate or other channels; start again"
            )
        # Outlets on one host share a clock, so their stamps measure the time that a restart took.
        host, mode = info.hostname(), None if form.is_audio else "sensors"
        for runs in even_runs(_pulls(pylsl, inlet, info, name, form), form.rate_hz):
            yield [
                Samples(
                    host,
                    next(numbers),
                    float(stamps[0]),
                    form.rate_hz,
                    samples,
                    mode,
                    False,
                    None,
                    form.labels,
                )
                for stamps, samples in runs
            ]


def _pulls(pylsl: ModuleType, inlet: Any, info: Any, name: str, form: StreamForm) -> Iterator[Run]:
    """Pull until the outlet closes or is replaced.

    An outlet whose host has crashed never closes, so a long silence prompts a search for its successor.
    """
    heard_at, most = time.monotonic(), max(round(form.rate_hz), 1024)
    with suppress(pylsl.util.LostError):
        while True:
            values, stamps = inlet.pull_chunk(PULL_S, most, as_numpy=True)
            samples = values.astype(float)
            yield stamps, at_full_scale(samples, values.dtype) if form.is_audio else samples
            if len(stamps):
                heard_at = time.monotonic()
            elif time.monotonic() > heard_at + SEARCH_AGAIN_S:
                outlets = [found.uid() for found in _called(name, pylsl.resolve_streams(SEARCH_S))]
                if outlets and info.uid() not in outlets:
                    return
                heard_at = time.monotonic()


def _called(name: str, streams: list[Any]) -> list[Any]:
    return [info for info in streams if name in (info.name(), info.source_id())]


def _only_measurement(pylsl: ModuleType, name: str, found: list[Any]) -> Any:
    """The one evenly sampled, numeric stream in `found`. A device's marker stream may share its name."""
    numeric = [info for info in found if info.channel_format() != pylsl.cf_string and info.channel_count()]
    regular = [info for info in numeric if info.nominal_srate() > 0]
    if not regular:
        problem = "has no regular rate" if numeric else "holds text"
        raise StreambssError(f"the stream {name!r} {problem}; choose one of evenly sampled numbers")
    if len(regular) > 1:
        listed = ", ".join(sorted(f"{info.source_id()!r} on {info.hostname()!r}" for info in regular))
        raise StreambssError(
            f"{len(regular)} streams are called {name!r}; stop all but one, or give a source id in place of "
            f"the name: {listed}"
        )
    return regular[0]


def _form(info: Any) -> StreamForm:
    # pylsl's own `get_channel_labels` prints on standard output if the count is wrong.
    labels, channel = [], info.desc().child("channels").child("channel")
    while not channel.empty():
        labels.append(channel.child_value("label"))
        channel = channel.next_sibling("channel")
    channels, is_audio = info.channel_count(), info.type().lower() == "audio"
    return StreamForm(
        info.nominal_srate(),
        channels,
        tuple(labels) if len(labels) == channels and all(labels) else (),
        is_audio,
    )

"""The messages on the wire: a topic, a UTF-8 JSON header and a payload. See docs/messages.md."""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from streambss.core.errors import StreambssError

VERSION = 1
STATUS_TOPIC = "status/"
SIGMA_TOPIC = "sigma/"
SAMPLES_TOPIC = "samples/"
MOST_HZ, MOST_S = 1e12, 1e12  # a message with a larger rate or time is malformed
BACKLOG = 10_000  # messages queued for each subscriber: nearly a minute of two live sources
WIRE_TYPE = np.dtype("<f4")


def source_topic(name: str) -> str:
    return f"{SIGMA_TOPIC}{name}/"


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Evenly spaced rows of one source."""

    stream: str  # new at each start of the engine
    seq: int  # from 0, for each source; a jump means that messages were dropped
    name: str
    time_s: float  # of the first row
    rate_hz: float
    sigma: np.ndarray  # (rows, columns)
    columns: tuple[str, ...]
    mode: str
    model: int  # rebuilds adopted so far
    verdict: str
    missed: int = 0  # this source's messages lost just before this one; `subscribe` sets it from `seq`
    restarted: bool = False  # whether it is the first since the engine restarted; also set by `subscribe`

    @property
    def times_s(self) -> np.ndarray:
        """The instant that each row describes."""
        return self.time_s + np.arange(len(self.sigma)) / self.rate_hz


@dataclass(frozen=True)
class Status:
    stream: str
    seq: int
    verdict: str
    reason: str
    sources: dict[str, int]  # each name's dimensions, in column order
    dropped_samples: int  # since the start
    ended: bool
    profiles: dict[str, str] = field(default_factory=dict)  # each one's status
    fault: str | None = None  # what is wrong with the input, while anything is
    reason_code: str = ""  # a machine-readable `reason`; empty if the engine is too old to send it
    reason_figures: dict[str, float] = field(default_factory=dict)
    left_out: tuple[dict[str, str | None], ...] = ()  # channels, each with its name, reason and copy_of
    sent: dict[str, int] = field(default_factory=dict)  # how many messages each source has had
    missed: int = 0  # as in `Trajectory`
    restarted: bool = False


@dataclass(frozen=True, eq=False)
class Samples:
    """Input for an engine elsewhere."""

    stream: str
    seq: int
    time_s: float  # of the first sample
    rate_hz: float
    samples: np.ndarray  # (samples, channels)
    mode: str | None  # the mode that the samples need, if their rate does not imply it
    ended: bool
    fault: str | None = None  # what is wrong with the sender's input or, if `ended`, why it failed
    columns: tuple[str, ...] = ()  # a table's names


Message = Trajectory | Status | Samples


def encode(message: Message) -> list[bytes]:
    header = {"version": VERSION, **vars(message)}
    for found_on_arrival in "missed", "restarted":
        header.pop(found_on_arrival, None)
    if isinstance(message, Status):
        topic, payload = STATUS_TOPIC, b""
        header["sources"] = describe_sources(message.sources)
    else:
        is_input = isinstance(message, Samples)
        topic = SAMPLES_TOPIC if is_input else source_topic(header.pop("name"))
        values = header.pop("samples" if is_input else "sigma")
        header["shape"], payload = values.shape, (rounded := values.astype(WIRE_TYPE)).tobytes()
        if is_input and header["mode"] == "sensors":  # float32 may lose a signal on a large offset
            with np.errstate(invalid="ignore"):
                header["remainder"] = b64encode((values - rounded).astype(WIRE_TYPE).tobytes()).decode()
    return [topic.encode(), json.dumps(header).encode(), payload]


def describe_sources(sources: dict[str, int]) -> list[dict[str, str | int]]:
    return [{"name": name, "dimensions": size} for name, size in sources.items()]


def decode(frames: Sequence[bytes]) -> Trajectory | Status:
    """Raises StreambssError if the frames are not an engine's message of this version."""
    with _parsing(frames) as parts:
        return _decode(*parts)


def decode_samples(frames: Sequence[bytes]) -> Samples:
    """Like `decode`, for a sender's message of input samples."""
    with _parsing(frames) as (_, header, payload):
        samples = np.frombuffer(payload, WIRE_TYPE).reshape(header["shape"])
        if remainder := header.get("remainder"):
            samples = samples.astype(float) + np.frombuffer(b64decode(remainder), WIRE_TYPE).reshape(
                samples.shape
            )
        time_s, rate_hz, mode = float(header["time_s"]), float(header["rate_hz"]), header.get("mode")
        if not (samples.ndim == 2 and samples.shape[1] and math.isfinite(time_s + rate_hz) and rate_hz > 0):
            raise ValueError("its shape, time or rate is impossible")
        stream, seq, ended = str(header["stream"]), int(header["seq"]), bool(header.get("ended"))
        if len(columns := tuple(map(str, header.get("columns") or ()))) not in (0, samples.shape[1]):
            raise ValueError("its columns do not match its shape")
        return Samples(
            stream, seq, time_s, rate_hz, samples, mode and str(mode), ended, _fault(header), columns
        )


@contextmanager
def _parsing(frames: Sequence[bytes]) -> Iterator[tuple[str, dict, bytes]]:
    """Yield the topic, header and payload. An error in parsing them, even in the body, means malformed."""
    try:
        topic, text, payload = frames
        header = json.loads(text)
        if header["version"] != VERSION:
            raise ValueError(f"its version is {header['version']}, not {VERSION}")
        yield topic.decode(), header, payload
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise StreambssError(f"a message is malformed: {error!r}") from error


def _decode(topic: str, header: dict, payload: bytes) -> Trajectory | Status:
    stream, seq, verdict = str(header["stream"]), int(header["seq"]), str(header["verdict"])
    if topic == STATUS_TOPIC:
        sources = {str(source["name"]): int(source["dimensions"]) for source in header["sources"]}
        dropped, ended = int(header["dropped_samples"]), bool(header["ended"])
        profiles = {str(name): str(status) for name, status in dict(header.get("profiles", {})).items()}
        return Status(
            stream=stream,
            seq=seq,
            verdict=verdict,
            reason=str(header["reason"]),
            sources=sources,
            dropped_samples=dropped,
            ended=ended,
            profiles=profiles,
            fault=_fault(header),
            reason_code=str(header.get("reason_code", "")),
            reason_figures={str(k): float(v) for k, v in dict(header.get("reason_figures", {})).items()},
            left_out=tuple(map(dict, header.get("left_out", ()))),
            sent={str(name): int(count) for name, count in dict(header.get("sent", {})).items()},
        )

    columns, rate_hz = tuple(map(str, header["columns"])), float(header["rate_hz"])
    sigma, time_s = np.frombuffer(payload, WIRE_TYPE).reshape(header["shape"]), float(header["time_s"])
    if sigma.shape[1:] != (len(columns),) or not (columns and 0 < rate_hz < MOST_HZ and abs(time_s) < MOST_S):
        raise ValueError("its shape, columns, time or rate is impossible")
    return Trajectory(
        stream=stream,
        seq=seq,
        name=topic.removeprefix(SIGMA_TOPIC).removesuffix("/"),
        time_s=time_s,
        rate_hz=rate_hz,
        sigma=sigma.astype(np.float32),
        columns=columns,
        mode=str(header["mode"]),
        model=int(header["model"]),
        verdict=verdict,
    )


def _fault(header: dict) -> str | None:
    """The header's fault, without control characters, because it is shown on terminals."""
    return "".join(filter(str.isprintable, str(header.get("fault") or ""))) or None

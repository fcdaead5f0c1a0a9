"""Options that several commands share."""

import csv
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from streambss.core.settings import DEFAULT_ROUTE, MOST_CHANNELS, ROUTES
from streambss.engine.modes import MODES
from streambss.io.sources.source import DATE_ORDERS, DECIMAL_MARKS, RAW_FORMATS, TIME_UNITS_S

Command = Callable[..., Any]

INTERRUPTED = 130  # the shell's exit status for Ctrl-C
FILE = click.Path(dir_okay=False, path_type=Path)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace output files that exist.")
key_option = click.option("--key", type=FILE, help="Your own .key_secret, from `streambss keys`.")
server_key_option = click.option(
    "--server-key", type=FILE, help="The .key of an encrypted stream's publisher."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the scene."
)


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a positive number.")


def dimensions(text: str) -> tuple[int, ...]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise ValueError(f"{text!r} is not a list of each source's dimensions, such as 1,1.")
    sizes = tuple(map(int, text.split(",")))
    return sizes if len(sizes) > 1 else (1,) * min(sizes[0], MOST_CHANNELS + 1)


def band(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise ValueError(f"{text!r} is not a low and a high edge in hertz, such as 3,100.") from None
    return low, high


def names(text: str) -> tuple[str, ...]:
    """A name that holds a comma goes in double quotes."""
    return tuple(next(csv.reader([text]), ()))


def speed(text: str) -> float:
    return math.inf if text == "max" else positive(text)


speed_option = click.option(
    "--speed", type=speed, default="1", metavar="N|max", show_default=True, help="Times real time."
)


def bundled(name: str, bundle: Any, *options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Add `options` to a command, which receives them as one `bundle` called `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_bundle(**given: Any) -> Any:
            given[name] = bundle(**{field.name: given.pop(field.name) for field in fields(bundle)})
            return command(**given)

        decorated: Command = with_bundle
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


@dataclass(frozen=True)
class EngineOptions:
    """None leaves a setting to the model, or to its default."""

    mode: str | None
    sources: tuple[int, ...] | None
    route: str | None
    memory_s: float | None
    as_heard_at: int | None
    band_hz: tuple[float, float] | None
    notch_hz: float | None
    history_s: float | None
    profiles: tuple[Path, ...]
    model: Path | None
    freeze: bool
    save_model: Path | None
    remove: tuple[str, ...] | None  # an empty tuple gives the input back as it is
    out: Path | None
    overwrite: bool
    as_json: bool


engine_options = bundled(
    "engine",
    EngineOptions,
    click.option("--mode", metavar="MODE", help=f"One of {', '.join(MODES)}.  [default: by the input]"),
    click.option(
        "--sources",
        type=dimensions,
        metavar="LIST",
        help="How many, or each one's dimensions, such as 2,1.  [default: found blind]",
    ),
    click.option("--route", type=click.Choice(ROUTES), help=f"How σ is found.  [default: {DEFAULT_ROUTE}]"),
    click.option(
        "--memory",
        "memory_s",
        type=float,
        metavar="SECONDS",
        help="How long a stream's moments remember.  [default: by the mode]",
    ),
    click.option(
        "--as-heard-at",
        type=click.IntRange(min=1),
        metavar="CHANNEL",
        help="In a room, keep the echo: give each source as this microphone heard it.",
    ),
    click.option(
        "--band", "band_hz", type=band, metavar="LOW,HIGH", help="Of sensors, keep only this band, in Hz."
    ),
    click.option(
        "--notch", "notch_hz", type=positive, metavar="HZ", help="Of sensors, remove this frequency."
    ),
    click.option(
        "--history",
        "history_s",
        type=positive,
        metavar="SECONDS",
        help="Of sensors, let σ use this much of the recent past.",
    ),
    click.option(
        "--profile", "profiles", type=FILE, multiple=True, help="From `streambss calibrate`; may be repeated."
    ),
    click.option("--model", type=FILE, help="Resume learning from a saved model."),
    click.option("--freeze", is_flag=True, help="Apply --model unchanged."),
    click.option("--save-model", type=FILE, help="Save what was learnt, at the end."),
    click.option(
        "--remove",
        type=names,
        multiple=True,
        callback=lambda _context, _option, lists: tuple(map(str.strip, sum(lists, ()))) if lists else None,
        metavar="NAMES",
        help="Of sensors, give the input without these sources, such as A,C, in place of the sources.",
    ),
    click.option(
        "--out",
        type=FILE,
        help="Write the result to a .csv, .wav or .flac file; with {name}, to one for each source.",
    ),
    overwrite_option,
    click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON on standard output."),
)


@dataclass(frozen=True)
class InputOptions:
    columns: tuple[str, ...] | None = None
    time_column: str | None = None
    rate_hz: float | None = None
    channels: int | None = None
    raw: str | None = None
    decimal: str | None = None
    time_unit: str | None = None
    dates: str | None = None
    sheet: str | None = None


input_options = bundled(
    "table",
    InputOptions,
    click.option(
        "--columns",
        type=names,
        metavar="LIST",
        help="A table's columns or a sound's channels, such as x,y or 2-7.",
    ),
    click.option("--time-column", metavar="NAME", help="A table's time stamps, or none.  [default: found]"),
    click.option("--rate", "rate_hz", type=positive, metavar="HZ", help="Of a table, a device or raw PCM."),
    click.option(
        "--channels",
        type=click.IntRange(1),
        metavar="N",
        help="How many a device or raw PCM has.  [default: the microphone's own, up to 8]",
    ),
    click.option("--raw", type=click.Choice(list(RAW_FORMATS)), help="The input is PCM with no header."),
    click.option(
        "--decimal", type=click.Choice(list(DECIMAL_MARKS)), help="A table's mark.  [default: found]"
    ),
    click.option(
        "--time-unit", type=click.Choice(list(TIME_UNITS_S)), help="Of its stamps.  [default: found]"
    ),
    click.option("--dates", type=click.Choice(DATE_ORDERS), help="For such as 01/02/2024.  [default: found]"),
    click.option("--sheet", metavar="NAME", help="Of a workbook that has several."),
)


@dataclass(frozen=True)
class MicrophoneOptions:
    device: str | None
    seconds: float | None


microphone_options = bundled(
    "microphone",
    MicrophoneOptions,
    click.option("--device", metavar="NAME", help="A number or name from `streambss devices`."),
    click.option(
        "--seconds", type=positive, metavar="SECONDS", help="Stop after this long.  [default: at Ctrl-C]"
    ),
)


@dataclass(frozen=True)
class PublishOptions:
    endpoint: str | None
    wait_for: int
    key: Path | None
    allowed: tuple[Path, ...]
    unencrypted: bool


publish_options = bundled(
    "publish",
    PublishOptions,
    click.option("--publish", "endpoint", metavar="ENDPOINT", help="[default: an ipc path private to you]"),
    click.option(
        "--wait-for", type=click.IntRange(0), default=0, metavar="N", help="Start once N have subscribed."
    ),
    key_option,
    click.option(
        "--allow", "allowed", type=FILE, multiple=True, help="Encrypt, for this .key; may be repeated."
    ),
    click.option("--unencrypted", is_flag=True, help="Allow an endpoint that other machines can read."),
)


@dataclass(frozen=True)
class SubscriberOptions:
    """The arguments of `streambss.subscribe`."""

    endpoint: str | None
    sources: tuple[str, ...] = ()
    timeout_s: float | None = None
    key: Path | None = None
    server_key: Path | None = None


subscriber_options = bundled(
    "subscriber",
    SubscriberOptions,
    click.argument("endpoint", required=False),
    click.option(
        "--source", "sources", multiple=True, metavar="NAME", help="Only this source; may be repeated."
    ),
    click.option(
        "--timeout",
        "timeout_s",
        type=positive,
        metavar="SECONDS",
        help="Give up after this long with no message.",
    ),
    key_option,
    server_key_option,
)

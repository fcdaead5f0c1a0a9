"""How often the verdict on a room is wrong, and how near its estimates of separation come. About 15 minutes.

    python tools/benchmark_rooms.py ../shared/recordings [--seed 100] [--streams 20]

Every stream runs blind for 20 s. An output's true separation is the power of its strongest source over that
of all else, in the last 8 s. A false claim is `separable` at any second at which an output is under 6 dB,
or two have one source. A good separation ends with an output for each source, each at 15 dB or more.
"""

from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from room_streams import INSEPARABLE, RATE_HZ, SEPARABLE, Room
from streambss import Separator, Verdict

SECONDS, TESTED_S = 20, 8
POOR_DB, GOOD_DB, NEAR_DB = 6, 15, 5


class Outcome(NamedTuple):
    claimed_falsely: bool
    ended_falsely: bool
    counted: bool
    good: bool
    confirmed: bool  # it was good, and ended `separable`
    estimated: bool
    near: bool  # every output's estimate is within `NEAR_DB` of the truth


def true_separation_db(separator: Separator, made: Room, end_s: int) -> np.ndarray:
    part = slice(max(end_s - TESTED_S, 0) * RATE_HZ, end_s * RATE_HZ)
    sounds = [*made.images[:, part], made.samples[part] - made.images[:, part].sum(axis=0)]
    powers = np.array([separator.transform(sound).sigma.var(axis=0) for sound in sounds]) + 1e-20
    own, owners = powers[:-1].max(axis=0), powers[:-1].argmax(axis=0)
    is_shared = np.bincount(owners)[owners] > 1
    return np.where(is_shared, 0, 10 * np.log10(own / (powers.sum(axis=0) - own)))


def outcome_of(made: Room, is_separable: bool) -> Outcome:
    separator, claimed_falsely = Separator(rate_hz=RATE_HZ), False
    for second, block in enumerate(np.split(made.samples, SECONDS), start=1):
        separator.process(block)
        if separator.verdict == Verdict.SEPARABLE and not (is_separable or claimed_falsely):
            claimed_falsely = true_separation_db(separator, made, second).min() < POOR_DB
    truth = true_separation_db(separator, made, SECONDS)
    ends_separable, counted = separator.verdict == Verdict.SEPARABLE, len(truth) == len(made.images)
    good = counted and len(truth) > 1 and truth.min() >= GOOD_DB
    estimates = getattr(separator.evidence, "separation_db", ())
    near = len(estimates) == len(truth) and np.abs(np.minimum(truth, 40) - estimates).max() <= NEAR_DB
    ended_falsely = ends_separable and truth.min() < POOR_DB
    return Outcome(
        claimed_falsely or ended_falsely,
        ended_falsely,
        counted,
        good,
        good and ends_separable,
        bool(estimates),
        near,
    )


@click.command()
@click.argument("recordings", type=Path)
@click.option("--seed", default=100)
@click.option("--streams", default=20, help="Of each inseparable kind; half as many of each separable kind.")
def main(recordings: Path, seed: int, streams: int) -> None:
    print("| streams | count | ever false | ended false | counted | good | confirmed | estimated | near |")
    print("|---" * 9 + "|")
    for number, (name, family) in enumerate((INSEPARABLE | SEPARABLE).items()):
        seeds = range(seed, seed + (streams // 2 if name in SEPARABLE else streams))
        rooms = (family(np.random.default_rng([own, number]), recordings, SECONDS) for own in seeds)
        totals = np.sum([outcome_of(made, name in SEPARABLE) for made in rooms], axis=0)
        print(f"| {name} | {len(seeds)} |", *(f"{total} |" for total in totals), flush=True)


if __name__ == "__main__":
    main()

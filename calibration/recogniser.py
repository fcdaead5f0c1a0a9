"""A small recogniser of connected words in a trajectory. It knows nothing of sound or of separation.

    python calibration/recogniser.py TEMPLATES.npz SOURCE ENDPOINT

That subscribes to one source and, when the stream ends, prints each word after the time at which it began.
"""

import sys
from collections.abc import Iterable

import numpy as np

import streambss

STEPS = 46  # in a template; a word lasts about 55 rows

Templates = dict[str, np.ndarray]


def train(time_s: np.ndarray, states: np.ndarray, words: list[str], bounds_s: np.ndarray) -> Templates:
    """Each word's mean trajectory."""
    spoken = np.interp(np.linspace(bounds_s[:-1], bounds_s[1:], STEPS, endpoint=False).T, time_s, states)
    return {word: spoken[np.array(words) == word].mean(axis=0) for word in sorted(set(words))}


def recognise(templates: Templates, rows: Iterable[tuple[float, float]]) -> list[tuple[float, str]]:
    """One-pass dynamic time warping, in which each step of a word lasts one row or two."""
    names, shapes = list(templates), np.array(list(templates.values()))
    # For each word and step, in its first row and in its second: the least cost, and where the word began.
    costs, began = np.full((2, *shapes.shape), np.inf), np.zeros((2, *shapes.shape), int)
    endings, entering = [], 0.0  # for each row: its time, and the best word to end there with its first row
    for row, (time_s, state) in enumerate(rows):
        least, first = costs.min(axis=0), np.choose(costs.argmin(axis=0), began)
        costs = np.array([np.insert(least[:, :-1], 0, entering, axis=1), costs[0]]) + (shapes - state) ** 2
        began = np.array([np.insert(first[:, :-1], 0, row, axis=1), began[0]])
        entering = costs[..., -1].min()
        lasted, best = np.unravel_index(costs[..., -1].argmin(), costs.shape[:2])
        endings.append((time_s, names[best], began[lasted, best, -1]))
    words, row = [], len(endings) - 1
    while row >= STEPS:
        _, word, first = endings[row]
        words.append((endings[first][0], word))
        row = first - 1
    return words[::-1]


def main(templates: str, source: str, endpoint: str) -> None:
    messages = streambss.subscribe(endpoint, sources=source)
    rows = (
        row
        for message in messages
        if isinstance(message, streambss.Trajectory)
        for row in zip(message.times_s, message.sigma[:, 0], strict=True)
    )
    for time_s, word in recognise(dict(np.load(templates)), rows):
        print(f"{time_s:.2f}\t{word}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Count the talkers: decide which outputs of a room's unmixing are voices, and which are echo or noise.

Speech is sparse in time and frequency, so most of a talker's power lies in bins that they dominate. That is
not true of another voice's echo. Two talkers also dominate the same bin at different times, which two parts
of one voice do not.
"""

import numpy as np

from streambss.core.kernels import kernel

FAINTEST = 0.01  # a talker has at least this share of the loudest one's dominant power
LEAST_DOMINANT = 0.55  # at least this share of a talker's power lies in bins that they dominate
# At least this share of it lies in bins where they are ahead of each louder talker: (new, expected).
LEAST_AHEAD = (0.51, 0.42)
AHEAD = 4  # an output is ahead of another where their power ratio is this many times its long-term value
STEADY = 0.9  # a weak output that is active in over this share of the windows is noise
WEAK = 0.2  # weak means below this share of the loudest output's dominant power
BRIEF = 7  # a talker is active in more windows than this; a bang or a cough is not
POWER, DOMINANT, ROOT, TURNS, AHEAD_OF = range(5)  # the columns of `activity`


@kernel(fastmath=True)
def activity(powers: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Statistics (K, windows, 4 + K), from powers (K, windows, bins) and their long-term shares (K, bins).

    POWER         the output's power
    DOMINANT      the part of it in bins where it has over half of all the outputs' power
    ROOT          the square root of that
    TURNS         1 if it is the loudest output in the window
    AHEAD_OF + j  the part of its power in bins where it is ahead of output j
    """
    count, windows, bins = powers.shape
    result, whole = np.zeros((count, windows, AHEAD_OF + count)), np.empty(bins, np.float32)
    for t in range(windows):
        whole[:] = 0
        for k in range(count):
            whole += powers[k, t]
        for k in range(count):
            own, total, dominant = powers[k, t], np.float32(0), np.float32(0)
            for f in range(bins):
                total += own[f]
                dominant += own[f] if own[f] + own[f] > whole[f] else np.float32(0)
            result[k, t, POWER], result[k, t, DOMINANT], result[k, t, ROOT] = (
                total,
                dominant,
                np.sqrt(dominant),
            )
            for j in range(count):
                ahead = np.float32(0)
                for f in range(bins):
                    is_ahead = own[f] * usual[j, f] > np.float32(AHEAD) * powers[j, t, f] * usual[k, f]
                    ahead += own[f] if is_ahead else np.float32(0)
                result[k, t, AHEAD_OF + j] = ahead
        result[np.argmax(result[:, t, POWER]), t, TURNS] = 1
    return result


def heard_talkers(sums: np.ndarray, windows: float, is_expected: bool) -> np.ndarray:
    """The outputs that are talkers, loudest first, from `activity` summed over the windows.

    The test is more lenient if the talkers are expected: requested, or already found to be separable.
    """
    power, dominant = sums[:, POWER] + 1e-300, sums[:, DOMINANT] + 1e-300
    duration = sums[:, ROOT] ** 2 / dominant  # the effective number of active windows, (Σ √p)² / Σ p
    is_noise = (duration > STEADY * windows) & (dominant < WEAK * dominant.max())
    is_sound = (dominant > np.maximum(LEAST_DOMINANT * power, FAINTEST * dominant.max())) & (
        duration > min(BRIEF, windows / 2)
    )
    talkers, *others = np.argsort(-power)[:, None].tolist()
    for (output,) in others:
        is_distinct = sums[output, AHEAD_OF:][talkers].min() > LEAST_AHEAD[is_expected] * power[output]
        if is_sound[output] and is_distinct and not is_noise[output]:
            talkers.append(output)
    return np.array(talkers)


def worth_keeping(sums: np.ndarray, new: np.ndarray, slack: float) -> np.ndarray:
    """Which windows, with the activity `new`, may join moments whose summed activity is `sums`.

    A talker may be the loudest in three times as many windows as the least heard one, plus `slack`. Without
    that limit, a monologue would push out what was learnt of the others.
    """
    turns = sums[:, TURNS]
    return (turns < 3 * turns.min() + slack)[new[..., TURNS].argmax(axis=0)]


def activity_of(sums: np.ndarray, outputs: list[int]) -> np.ndarray:
    """The summed activity, restricted to those outputs."""
    return sums[np.ix_(outputs, [*range(AHEAD_OF), *(AHEAD_OF + k for k in outputs)])]

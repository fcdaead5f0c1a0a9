"""Which outputs of a room's unmixing are talkers.

Speech is sparse, so a talker leads wherever most of their power is, which the echo of another's voice
does not. Two talkers also take the lead in turn within a bin, which two parts of one voice do not.
"""

import numpy as np

from streambss.core.kernels import kernel

FAINTEST = 0.01  # of the loudest talker's power
LEADING = 0.55  # the least share of a talker's power that lies where it has most of the sound
APART = (0.51, 0.42)  # likewise, where it is `AHEAD` times as far above its usual power as another talker is
AHEAD = 4
STEADY = 0.9  # a weak output that sounds in more of the windows than this is noise
WEAK = 0.2
BRIEF = 7  # windows: a bang or a cough lasts no longer
POWER, LED, ROOT, TURNS, AHEAD_OF = range(5)  # the activity' columns; from the last on, one for each output


@kernel(fastmath=True)
def activity(powers: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(K, windows, 4 + K), from powers (K, windows, bins) and their long-term means (K, bins)."""
    count, windows, bins = powers.shape
    result, whole = np.zeros((count, windows, AHEAD_OF + count)), np.empty(bins, np.float32)
    for t in range(windows):
        whole[:] = 0
        for k in range(count):
            whole += powers[k, t]
        for k in range(count):
            own, total, led = powers[k, t], np.float32(0), np.float32(0)
            for f in range(bins):
                total += own[f]
                led += own[f] if own[f] + own[f] > whole[f] else np.float32(0)
            result[k, t, POWER], result[k, t, LED], result[k, t, ROOT] = total, led, np.sqrt(led)
            for j in range(count):
                ahead = np.float32(0)
                for f in range(bins):
                    is_ahead = own[f] * usual[j, f] > np.float32(AHEAD) * powers[j, t, f] * usual[k, f]
                    ahead += own[f] if is_ahead else np.float32(0)
                result[k, t, AHEAD_OF + j] = ahead
        result[np.argmax(result[:, t, POWER]), t, TURNS] = 1
    return result


def heard_talkers(sums: np.ndarray, windows: float, is_expected: bool) -> np.ndarray:
    """From summed activity: the outputs that are talkers, loudest first. Less will do for expected ones."""
    power, led = sums[:, POWER] + 1e-300, sums[:, LED] + 1e-300
    lasting = sums[:, ROOT] ** 2 / led  # the windows in which an output sounds, in effect
    is_noise = (lasting > STEADY * windows) & (led < WEAK * led.max())
    is_sound = (led > np.maximum(LEADING * power, FAINTEST * led.max())) & (lasting > min(BRIEF, windows / 2))
    talkers, *others = np.argsort(-power)[:, None].tolist()
    for (output,) in others:
        is_apart = sums[output, AHEAD_OF:][talkers].min() > APART[is_expected] * power[output]
        if is_sound[output] and is_apart and not is_noise[output]:
            talkers.append(output)
    return np.array(talkers)


def worth_keeping(sums: np.ndarray, new: np.ndarray, slack: float) -> np.ndarray:
    """Which of the `new` windows may join a memory that has `sums`.

    A monologue would push out what was learnt of the others.
    """
    turns = sums[:, TURNS]
    return (turns < 3 * turns.min() + slack)[new[..., TURNS].argmax(axis=0)]


def activity_of(sums: np.ndarray, outputs: list[int]) -> np.ndarray:
    return sums[np.ix_(outputs, [*range(AHEAD_OF), *(AHEAD_OF + k for k in outputs)])]

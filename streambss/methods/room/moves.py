"""Notice that a talker has moved: the crosstalk jumps, and is still high at the next test.

After a cough it is not.
"""

from dataclasses import replace

from streambss.methods.common.verdict import SoundAssessment
from streambss.methods.room.memory import RoomMemory

LEAST_CROSSTALK = 0.015  # of a move
JUMP = 3  # times the usual crosstalk


def track_crosstalk(memory: RoomMemory, assessment: SoundAssessment) -> tuple[RoomMemory, bool]:
    """Update the crosstalk's baseline, and say whether a talker has moved."""
    if not assessment.evidence:
        return memory, False
    crosstalk = assessment.evidence.newest_crosstalk
    if crosstalk < max(LEAST_CROSSTALK, JUMP * memory.usual_crosstalk):
        usual = 0.6 * min(memory.usual_crosstalk, JUMP * crosstalk + 0.01) + 0.4 * crosstalk
        # Until the first `separable`, track the peaks: it rises whenever a poorly fitted talker speaks.
        if assessment.levels is None:
            usual = max(0.9 * memory.usual_crosstalk, crosstalk)
        return replace(memory, usual_crosstalk=usual, suspects_move=False), False
    if not memory.suspects_move:
        return replace(memory, suspects_move=True), False
    return replace(memory, usual_crosstalk=crosstalk, suspects_move=False), True

"""Verdicts."""

from enum import StrEnum


class Verdict(StrEnum):
    LEARNING = "learning"
    SEPARABLE = "separable"
    INSEPARABLE = "inseparable"
    UNDECIDED = "undecided"

"""What sources and their columns are called."""

from collections.abc import Mapping
from string import ascii_uppercase


def source_name(identity: int) -> str:
    """A to Z, and then AA, AB and so on."""
    rest, last = divmod(identity, len(ascii_uppercase))
    return (source_name(rest - 1) if rest > 0 else "") + ascii_uppercase[last]


def listed_sources(dimensions: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({size}-dimensional)" for name, size in dimensions.items())


def column_names(dimensions: Mapping[str, int]) -> tuple[str, ...]:
    """A1, A2, B1 for {"A": 2, "B": 1}."""
    return tuple(f"{name}{k + 1}" for name, size in dimensions.items() for k in range(size))

"""What sources' columns are called."""

from collections.abc import Mapping


def column_names(dimensions: Mapping[str, int]) -> tuple[str, ...]:
    """A1, A2, B1 for {"A": 2, "B": 1}."""
    return tuple(f"{name}{k + 1}" for name, size in dimensions.items() for k in range(size))

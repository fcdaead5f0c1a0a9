"""What sources and their columns are called."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from string import ascii_uppercase

Layout = Mapping[str, tuple[str, ...]]  # each source's column names, in order


def source_name(identity: int, taken: Collection[str] = ()) -> str:
    """A to Z, and then AA, AB and so on, without those that profiles have `taken`."""
    if taken:
        return [name for k in range(identity + len(taken) + 1) if (name := source_name(k)) not in taken][
            identity
        ]
    rest, last = divmod(identity, len(ascii_uppercase))
    return (source_name(rest - 1) if rest > 0 else "") + ascii_uppercase[last]


def listed_sources(dimensions: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({size}-dimensional)" for name, size in dimensions.items())


def numbered_columns(name: str, size: int) -> tuple[str, ...]:
    return tuple(f"{name}{k + 1}" for k in range(size))


def calibrated_columns(name: str, coordinates: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{name}.{coordinate}" for coordinate in coordinates)


def columns_of(layout: Layout) -> tuple[str, ...]:
    return tuple(chain.from_iterable(layout.values()))


def dimensions_of(layout: Layout) -> dict[str, int]:
    return {name: len(columns) for name, columns in layout.items()}


def source_names(identities: Iterable[int], profiles: Mapping[str, int | None]) -> tuple[str, ...]:
    """`profiles` gives the identity of each profile's source, if it has one, which then takes its name."""
    matched = {identity: name for name, identity in profiles.items()}
    return tuple(matched.get(identity) or source_name(identity, profiles) for identity in identities)

"""A table of states with their instants, read whole."""

from pathlib import Path

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import TableOptions
from streambss.io.sources.tables.table import Table


def read_trajectory(
    path: Path, decimal: str | None = None, dates: str | None = None
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """The instants in seconds, the states (instants, columns) with NaN for empty cells, and their names."""
    with open_input(str(path), TableOptions(is_stamped=True, decimal=decimal, dates=dates)) as table:
        if not isinstance(table, Table):
            raise StreambssError(f"{path} is not a table; give a .csv file of time_s and each coordinate")
        whole = np.vstack([np.empty((0, 1 + table.channels)), *map(np.column_stack, table.timed_rows(2**14))])
    return whole[:, 0], whole[:, 1:], table.channel_names or tuple(f"s{k + 1}" for k in range(table.channels))

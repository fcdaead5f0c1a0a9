"""Real-time nonlinear blind source separation from local velocity moments (Levin, arXiv 0904.0643)."""

from importlib import import_module
from typing import TYPE_CHECKING

from streambss.core.errors import StreambssError

if TYPE_CHECKING:
    from streambss.core.verdict import Verdict
    from streambss.engine.chunk import Chunk
    from streambss.engine.profile import Profile, calibrate
    from streambss.engine.separator import Separator
    from streambss.engine.transformer import SeparatorTransformer as SeparatorTransformer
    from streambss.io.network.messages import Status, Trajectory
    from streambss.io.network.subscriber import subscribe

__all__ = [
    "Chunk",
    "Profile",
    "Separator",
    "Status",
    "StreambssError",
    "Trajectory",
    "Verdict",
    "calibrate",
    "subscribe",
]

# Imported on first use, so that a subscriber or `--help` does not wait for Numba.
_HOMES = {
    "Chunk": "engine.chunk",
    "Profile": "engine.profile",
    "Separator": "engine.separator",
    "SeparatorTransformer": "engine.transformer",  # not in `__all__`, for it needs scikit-learn
    "Status": "io.network.messages",
    "Trajectory": "io.network.messages",
    "Verdict": "core.verdict",
    "calibrate": "engine.profile",
    "subscribe": "io.network.subscriber",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'streambss' has no attribute {name!r}")
    return getattr(import_module(f"streambss.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

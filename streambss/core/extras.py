"""Libraries that only some users need."""

from importlib import import_module
from types import ModuleType

from streambss.core.errors import StreambssError


def optional_module(name: str, purpose: str, packages: str | None = None) -> ModuleType:
    """Import the module `name`. If it is missing, say that `purpose` needs it and how to install it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise StreambssError(
            f"{purpose} needs {error.name or name}, which is not installed: pip install {packages or name}"
        ) from error

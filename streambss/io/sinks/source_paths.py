"""Output paths with `{name}`, which stand for a file for each source."""

import re
from pathlib import Path

from streambss.core.sources import MOST_SOURCES
from streambss.engine.names import source_name

PLACEHOLDER = "{name}"
LETTER_NAMES = tuple(map(source_name, range(MOST_SOURCES)))
# These would leave the folder, hide the file, be refused by some file system, or look like an escape.
UNSAFE = re.compile(r'^\.|[\x00-\x1f\x7f/\\:*?"<>|%]')


def is_for_each_source(path: Path) -> bool:
    return PLACEHOLDER in path.name


def source_path(template: Path, name: str) -> Path:
    """Unsafe characters in the name are percent-encoded, as in a URL."""
    escaped = UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    return template.with_name(template.name.replace(PLACEHOLDER, escaped or "%"))

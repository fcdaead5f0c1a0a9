"""Convert the arrays of an older file to the present format, so that no other code knows the old ones.

A migration passes on any key that it does not know, and invents none that was missing from the old format,
so that `from_arrays` refuses a damaged old file as it does a new one.
"""

from streambss.engine.storage.migrations.format_1 import Flat, model_from_1, profile_from_1

# By the kind of file: from format 1 to 2, from 2 to 3, and so on.
MIGRATIONS = {"model": [model_from_1], "profile": [profile_from_1]}


def present_version(kind: str) -> int:
    return len(MIGRATIONS[kind]) + 1


def migrated(arrays: Flat, kind: str, version: int) -> Flat:
    for migrate in MIGRATIONS[kind][version - 1 :]:
        arrays = migrate(arrays)
    return arrays

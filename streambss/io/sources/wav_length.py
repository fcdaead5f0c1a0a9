"""Whether to believe the length in a WAV header. FFmpeg must be told, and does not say when it is wrong.

A program that writes to a pipe puts a placeholder there, and a recorder that crashes leaves an old length.
"""

from streambss.io.sources.input_file import InputFile

SLACK_BYTES = 1024  # many programs miscount their headers
NEAR_A_LIMIT = 2**16  # a placeholder is within this many bytes of 2 or 4 GiB


def is_wav(head: bytes) -> bool:
    return head[8:12] == b"WAVE" and head[:4] in (b"RIFF", b"RF64")


def reads_past_length(file: InputFile) -> bool:
    """Whether the samples go on to the end of the file, whatever its header says."""
    if (stated := _stated_bytes(file.head)) is None:
        return False
    if not (stated and file.is_regular):
        return not stated
    after = file.bytes_at(stated, 8)  # a tag, a further chunk or another file may follow a finished one
    is_chunk = after[:4].rstrip().isalnum() and int.from_bytes(after[4:], "little") < file.size - stated
    return file.size > stated + SLACK_BYTES and not (is_chunk or after.startswith(b"ID3"))


def length_note(file: InputFile) -> str | None:
    """What the summary should tell, once the file has been read."""
    stated = _stated_bytes(file.head)
    if not stated or abs(file.size - stated) <= SLACK_BYTES:
        return None
    if file.size < stated:
        return f"it holds {file.size / stated:.0%} of the length that its header gives"
    if reads_past_length(file):
        return "its header was never finished; the sound beyond the length given there was read too"
    return f"{file.size - stated} bytes follow the end that its header gives, and were not read"


def _stated_bytes(head: bytes) -> int | None:
    """Of the whole file: 0 for a placeholder, and None if it is not WAV."""
    if not is_wav(head):
        return None
    size = 8 + int.from_bytes(head[4:8] if head[:4] == b"RIFF" else head[20:28], "little")
    return 0 if size < 48 or min(abs(size - 2**31), abs(size - 2**32)) < NEAR_A_LIMIT else size

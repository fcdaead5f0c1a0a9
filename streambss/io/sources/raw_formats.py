"""The formats of PCM with no header. `--help` lists them, so this file imports nothing."""

RAW_FORMATS = {  # as ffmpeg calls them, and libsndfile
    "s16le": "PCM_16",
    "s24le": "PCM_24",
    "s32le": "PCM_32",
    "f32le": "FLOAT",
    "u8": "PCM_U8",
}

"""Microphones, through PortAudio and the sound server."""

"""Talkers in a room, at two or more microphones."""

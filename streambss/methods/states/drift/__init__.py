"""Detect that the mixture has changed, and tell a change of gain from a new mixture."""

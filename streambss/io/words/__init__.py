"""From each source's sound to its words: the recognisers, and transcript files."""

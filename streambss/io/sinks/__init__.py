"""Where rows go: files, raw PCM and the speech recogniser."""

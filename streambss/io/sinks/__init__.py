"""Where rows go: files and raw PCM."""

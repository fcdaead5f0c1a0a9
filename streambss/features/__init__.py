"""Front ends: samples in, rows of measurements out."""

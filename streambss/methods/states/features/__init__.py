"""Front ends, which turn samples into rows of measurements x(t)."""
